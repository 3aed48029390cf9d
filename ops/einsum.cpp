#include "wick/ops/einsum.h"

#include <algorithm>
#include <map>

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/matmul.h"
#include "wick/ops/precision.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "einsum";
constexpr std::string_view ellipsis = "...";
/// The labels of the dimensions under an ellipsis. An operand with fewer takes the last ones.
constexpr std::string_view unnamed = "01234567";
static_assert(unnamed.size() == max_rank);

/// A tensor with a label for each dimension.
struct Term {
  Tensor tensor;
  std::string labels;
};

using Sizes = std::map<char, int64_t>;

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

template <class Predicate>
std::string those_of(std::string labels, const Predicate& is_kept) {
  std::erase_if(labels, [&](char label) { return !is_kept(label); });
  return labels;
}

/// The number of letters in one operand's or the result's part of the equation.
int64_t checked_letters(std::string_view equation, std::string text) {
  if (const size_t dots = text.find(ellipsis); dots != std::string::npos) text.erase(dots, ellipsis.size());
  for (const char letter : text) {
    if ((letter < 'a' || letter > 'z') && (letter < 'A' || letter > 'Z')) {
      fail(op, "\"{}\" has a stray '{}', but each term must be letters with at most one \"...\"", equation,
           letter);
    }
  }
  return std::ssize(text);
}

std::string with_unnamed(std::string text, int64_t count) {
  const size_t dots = text.find(ellipsis);
  return dots == std::string::npos ? text
                                   : text.replace(dots, ellipsis.size(), unnamed.substr(max_rank - count));
}

std::vector<Term> parse_terms(std::string_view equation, std::string_view left,
                              const std::vector<Tensor>& operands) {
  if (const int64_t count = std::ranges::count(left, ',') + 1; count != std::ssize(operands))
    fail(op, "\"{}\" is for {} operands, but it got {}", equation, count, operands.size());
  std::vector<Term> terms;
  for (const Tensor& x : operands) {
    const std::string text(left.substr(0, left.find(',')));
    left.remove_prefix(std::min(left.size(), text.size() + 1));
    const int64_t letters = checked_letters(equation, text);
    if (letters > x.dim() || (letters < x.dim() && !has(text, '.'))) {
      fail(op, "\"{}\" names {} dimensions of operand {}, but {} has {}", equation, letters, terms.size(),
           x.shape(), x.dim());
    }
    terms.push_back({x, with_unnamed(text, x.dim() - letters)});
  }
  return terms;
}

/// `right` starts with the arrow, or is empty.
std::string parse_result(std::string_view equation, std::string_view right, const std::vector<Term>& terms,
                         const Sizes& sizes) {
  std::string given;
  for (const Term& term : terms) given += term.labels;
  std::string result;
  if (right.empty()) {
    // Digits sort before letters.
    for (const auto& [label, size] : sizes) {
      if (has(unnamed, label) || std::ranges::count(given, label) == 1) result += label;
    }
  } else {
    const std::string text(right.substr(2));
    checked_letters(equation, text);
    result =
        with_unnamed(text, std::ranges::count_if(unnamed, [&](char label) { return has(given, label); }));
  }
  for (const char label : result) {
    if (!has(given, label)) fail(op, "the result of \"{}\" has '{}', but no operand does", equation, label);
    if (std::ranges::count(result, label) > 1)
      fail(op, "the result of \"{}\" repeats '{}', but may have it only once", equation, label);
  }
  if (std::ssize(result) > max_rank) {
    fail(op, "the result of \"{}\" has {} dimensions, but a tensor has at most {}", equation, result.size(),
         max_rank);
  }
  return result;
}

/// Between operands, a size of 1 is broadcast.
Sizes find_sizes(std::string_view equation, const std::vector<Term>& terms) {
  Sizes sizes;
  for (const auto& [x, labels] : terms) {
    for (int64_t d = 0; d < x.dim(); ++d) {
      const char label = labels[d];
      const auto first = static_cast<int64_t>(labels.find(label));
      int64_t& size = sizes.try_emplace(label, 1).first->second;
      if (x.size(d) != x.size(first) || (x.size(d) != size && x.size(d) != 1 && size != 1)) {
        fail(op, "in \"{}\", '{}' has a size of {} in dimension {} of {}, but of {} before", equation,
             has(unnamed, label) ? ellipsis : std::string_view(&label, 1), x.size(d), d, x.shape(),
             first < d ? x.size(first) : size);
      }
      if (size == 1) size = x.size(d);
    }
  }
  return sizes;
}

/// A view in which each label occurs once, and has its full size. A broadcast dimension is left out.
Term diagonal(const Term& term, const Sizes& sizes) {
  std::string labels;
  Shape shape;
  for (int64_t d = 0; d < term.tensor.dim(); ++d) {
    if (has(labels, term.labels[d]) || term.tensor.size(d) != sizes.at(term.labels[d])) continue;
    labels += term.labels[d];
    shape.push_back(term.tensor.size(d));
  }
  if (labels == term.labels) return term;
  if (shape.numel() == term.tensor.numel()) return {term.tensor.reshape(shape), labels};
  const auto part = [all = term.labels, labels, shape](const Tensor& x) {
    Shape strides = shape;
    for (int64_t i = 0; i < shape.size(); ++i) {
      strides[i] = 0;
      for (int64_t d = 0; d < x.dim(); ++d) strides[i] += all[d] == labels[i] ? x.strides()[d] : 0;
    }
    return view::strided(x, shape, strides);
  };
  return {autograd::record(op, part(term.tensor), {term.tensor}, {},
                           [part, whole_shape = term.tensor.shape()](autograd::Backward& b) {
                             const Tensor whole =
                                 allocate(whole_shape, b.grad().dtype(), b.grad().device()).zero_();
                             copy_into(part(whole), b.grad());
                             b.set(0, whole);
                           }),
          labels};
}

/// Sums over the labels that are not `needed`.
Term reduced(const Term& term, std::string_view needed) {
  Dims dims;
  for (int64_t d = 0; d < term.tensor.dim(); ++d) {
    if (!has(needed, term.labels[d])) dims.push_back(d);
  }
  if (dims.empty()) return term;
  return {term.tensor.sum(dims), those_of(term.labels, [&](char label) { return has(needed, label); })};
}

Tensor arranged(const Term& term, std::string_view labels) {
  Shape dims;
  for (const char label : labels) dims.push_back(static_cast<int64_t>(term.labels.find(label)));
  return term.tensor.permute(dims);
}

/// Each label is in `result`, or in both terms.
Term contracted(const Term& a, const Term& b, std::string_view result, const Sizes& sizes) {
  const std::string batch = those_of(a.labels, [&](char c) { return has(b.labels, c) && has(result, c); });
  const std::string summed = those_of(a.labels, [&](char c) { return !has(result, c); });
  const std::string rows = those_of(a.labels, [&](char c) { return !has(b.labels, c); });
  const std::string columns = those_of(b.labels, [&](char c) { return !has(a.labels, c); });
  const auto shape_of = [&](std::string_view labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    // Dimensions of the batch stay apart if there is room, since merging them may need a copy.
    Shape shape = std::ssize(batch) + 2 <= max_rank ? shape_of(batch) : Shape{shape_of(batch).numel()};
    shape.push_back(shape_of(down).numel());
    shape.push_back(shape_of(across).numel());
    return arranged(term, batch + down + across).reshape(shape);
  };
  const Tensor left = matrices(a, rows, summed);
  const Tensor right = matrices(b, summed, columns);
  const std::string labels = batch + rows + columns;
  return {(summed.empty() ? left * right : matmul(left, right)).reshape(shape_of(labels)), labels};
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  if (graph::is_watched()) {
    return graph::call(op, graph::Inputs(operands.begin(), operands.end()),
                       {{"equation", std::string(equation)}}, [&] { return einsum(equation, operands); });
  }
  if (operands.empty() || operands.size() > 2)
    fail(op, "got {} operands, but expects 1 or 2", operands.size());
  for (const Tensor& x : operands)
    (operands.size() == 1 ? check_defined : check_floating)(op, {"operand", x});
  check_same_device(op, {{"operand", operands.front()}, {"operand", operands.back()}});

  const std::string text = those_of(std::string(equation), [](char letter) { return letter != ' '; });
  const size_t arrow = std::min(text.find("->"), text.size());
  std::vector<Term> terms = parse_terms(equation, std::string_view(text).substr(0, arrow), operands);
  const Sizes sizes = find_sizes(equation, terms);
  const std::string result = parse_result(equation, std::string_view(text).substr(arrow), terms, sizes);

  const AutocastRounding rounded({operands.front(), operands.back()});
  for (Term& term : terms) term = diagonal({rounded(term.tensor), term.labels}, sizes);
  if (terms.size() == 1) return arranged(reduced(terms[0], result), result);
  check_same_dtype(op, {{"operand", terms[0].tensor}, {"operand", terms[1].tensor}});
  return arranged(contracted(reduced(terms[0], result + terms[1].labels),
                             reduced(terms[1], result + terms[0].labels), result, sizes),
                  result);
}

}  // namespace wick
