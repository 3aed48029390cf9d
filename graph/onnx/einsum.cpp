// The rule of einsum. ONNX's own takes only small letters and broadcasts less, so the equation is written
// anew.
#include <algorithm>

#include "wick/graph/onnx/call.h"

namespace wick::graph::onnx {
namespace {

/// Digits take the place of "...". They count the dimensions from the last, which is how those broadcast.
std::string spelt_out(std::string term, int64_t rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  term.erase(dots, 3);
  for (char digit = '0'; std::ssize(term) < rank; ++digit) term.insert(dots, 1, digit);
  return term;
}

/// The result's term where the equation has none: "...", and then the letters that occur once.
std::string implied_result(std::string operands) {
  std::ranges::sort(operands);
  std::string result = "...";
  for (const char label : operands) {
    if (label >= 'A' && std::ranges::count(operands, label) == 1) result += label;
  }
  return result;
}

}  // namespace

Symbol convert_einsum(const Call& call) {
  std::string given = call.text("equation");
  std::erase(given, ' ');
  const size_t arrow = given.find("->");
  const std::string left = given.substr(0, arrow);
  const size_t comma = left.find(',');
  std::vector<std::string> terms{spelt_out(left.substr(0, comma), call.shape(0).size())};
  if (comma != std::string::npos) terms.push_back(spelt_out(left.substr(comma + 1), call.shape(1).size()));

  std::string labels;
  const auto letter_for = [&](char label) {
    if (labels.find(label) == std::string::npos) labels += label;
    return static_cast<char>('a' + labels.find(label));
  };
  std::string equation;
  std::vector<Term> operands;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i > 0) equation += ',';
    const size_t other = terms.size() - 1 - i;
    // A dimension that would be broadcast is dropped.
    Ints dropped;
    for (int64_t d = 0; d < std::ssize(terms[i]); ++d) {
      const auto there = static_cast<int64_t>(terms[other].find(terms[i][d]));
      if (call.shape(i)[d] == 1 && there >= 0 && call.shape(other)[there] != 1) {
        dropped.push_back(d);
      } else {
        equation += letter_for(terms[i][d]);
      }
    }
    operands.emplace_back(dropped.empty() ? call.operand(i) : op("Squeeze", {call.operand(i), dropped}));
  }
  equation += "->";
  const std::string result = arrow == std::string::npos ? implied_result(left) : given.substr(arrow + 2);
  for (const char label : spelt_out(result, call.result().shape.size())) equation += letter_for(label);
  return op("Einsum", operands, {{"equation", equation}});
}

}  // namespace wick::graph::onnx
