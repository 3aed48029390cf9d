#include "wick/graph/onnx/builder.h"

#include <algorithm>

#include "wick/base/utf8.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::graph::onnx {
namespace {

DType result_type_of(std::string_view type, DType first, DType last) {
  for (const std::string_view test : {"Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual"}) {
    if (type == test) return DType::boolean;
  }
  if (type == "ArgMax" || type == "ArgMin" || type == "Shape") return DType::int64;
  return type == "Where" ? last : first;
}

}  // namespace

Symbol Builder::new_symbol(const std::string& name, DType dtype) {
  const std::string stem = io::as_utf8(name);
  std::string unique = stem;
  while (!name_counts_.emplace(unique, 0).second) unique = fmt::format("{}_{}", stem, ++name_counts_[stem]);
  names.push_back(unique);
  return {this, names.size() - 1, dtype};
}

Symbol Builder::shared_constant(const std::string& key, const std::string& name, DType dtype,
                                const Tensor& tensor) {
  const auto [found, is_new] = constants_.try_emplace(fmt::format("{} {}", dtype, key));
  if (is_new) {
    found->second = new_symbol(name, dtype);
    initializers.push_back({found->second.id, tensor, dtype});
  }
  return found->second;
}

Symbol Builder::constant(const Tensor& tensor, DType dtype, const std::string& name) {
  const TensorImpl& view = impl(tensor);
  return shared_constant(
      fmt::format("{} {} {} {}", view.storage->serial, view.offset, view.shape, view.strides),
      name.empty() ? layer + "/constant" : name, dtype, tensor);
}

Symbol Builder::number(Scalar value, DType dtype) {
  const bool is_real = is_floating(value.dtype());
  const std::string text =
      is_real ? fmt::format("{}", value.to<double>()) : fmt::format("{}", value.to<int64_t>());
  return shared_constant(text, "number", dtype, full({}, value, {value.dtype()}));
}

Symbol Builder::list(const Ints& values) {
  return shared_constant(fmt::format("[{}]", fmt::join(values, ",")), "list", DType::int64, tensor(values));
}

std::vector<Symbol> Builder::add(std::string_view type, const std::vector<Symbol>& inputs,
                                 Attributes attributes, const std::vector<DType>& dtypes) {
  Operator node{std::string(type), {}, {}, std::move(attributes)};
  for (const Symbol& input : inputs) node.inputs.push_back(input.id);
  while (node.inputs.back() == 0) node.inputs.pop_back();
  std::vector<Symbol> results;
  for (const DType dtype : dtypes)
    node.outputs.push_back(results.emplace_back(new_symbol(layer + "/" + node.type, dtype)).id);
  operators.push_back(std::move(node));
  return results;
}

void Builder::prune(Symbol output) {
  std::vector<bool> is_needed(names.size());
  is_needed[output.id] = true;
  const auto is_idle = [&](const Operator& node) {
    return std::ranges::none_of(node.outputs, [&](size_t id) -> bool { return is_needed[id]; });
  };
  for (size_t i = operators.size(); i-- > 0;) {
    if (is_idle(operators[i])) continue;
    for (const size_t id : operators[i].inputs) is_needed[id] = true;
  }
  std::erase_if(operators, is_idle);
  std::erase_if(initializers, [&](const Initializer& initializer) { return !is_needed[initializer.id]; });
}

Symbol op(std::string_view type, const std::vector<Term>& terms, Attributes attributes) {
  Symbol first;
  Symbol last;
  for (const Term& term : terms) {
    const auto* const symbol = std::get_if<Symbol>(&term);
    if (symbol == nullptr || symbol->builder == nullptr) continue;
    last = *symbol;
    if (first.builder == nullptr) first = last;
  }
  Builder& builder = *first.builder;
  std::vector<Symbol> inputs;
  for (const Term& term : terms) {
    if (const auto* const number = std::get_if<Scalar>(&term)) {
      inputs.push_back(builder.number(*number, last.dtype));
    } else if (const auto* const list = std::get_if<Ints>(&term)) {
      inputs.push_back(builder.list(*list));
    } else {
      inputs.push_back(std::get<Symbol>(term));
    }
  }
  return builder.add(type, inputs, std::move(attributes), {result_type_of(type, first.dtype, last.dtype)})[0];
}

Symbol cast(Symbol x, DType dtype) {
  return x.dtype == dtype ? x : x.builder->add("Cast", {x}, {{"to", type_code(dtype)}}, {dtype})[0];
}

Symbol operator+(const Term& a, const Term& b) { return op("Add", {a, b}); }
Symbol operator-(const Term& a, const Term& b) { return op("Sub", {a, b}); }
Symbol operator*(const Term& a, const Term& b) { return op("Mul", {a, b}); }
Symbol operator/(const Term& a, const Term& b) { return op("Div", {a, b}); }

int64_t type_code(DType dtype) {
  switch (dtype) {
    case DType::boolean: return 9;
    case DType::uint8: return 2;
    case DType::int64: return 7;
    case DType::bfloat16: return 16;
    case DType::float64: return 11;
    case DType::float32: break;
  }
  return 1;
}

Tensor row_major_on_cpu(const Tensor& tensor, DType dtype) {
  Tensor host = allocate(tensor.shape(), dtype, Device::cpu());
  copy_into(host, tensor);
  return host;
}

}  // namespace wick::graph::onnx
