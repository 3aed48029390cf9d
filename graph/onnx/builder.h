// An ONNX graph in memory, and the notation in which rules add to it: `op("Relu", {x * 2 + y})`.
#pragma once

#include <string_view>

#include "wick/graph/graph.h"

namespace wick::graph::onnx {

using Ints = std::vector<int64_t>;
struct Builder;

/// A tensor of the ONNX graph. The default one stands for an optional input that is left out.
struct Symbol {
  Builder* builder = nullptr;
  size_t id = 0;
  DType dtype = DType::float32;
};

/// A number takes the type of the operator's last symbol, and a list is an int64 tensor.
struct Term : std::variant<Symbol, Scalar, Ints> {
  Term(Symbol symbol) : variant(symbol) {}
  Term(Ints list) : variant(std::move(list)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Term(T number) : variant(Scalar(number)) {}
};

struct Builder {
  struct Operator {
    std::string type;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
    Attributes attributes;
  };
  struct Initializer {
    size_t id;
    /// It is converted to `dtype` as it is written.
    Tensor tensor;
    DType dtype;
  };

  /// A number is added to the name if it is taken.
  Symbol new_symbol(const std::string& name, DType dtype);
  /// Views of the same elements are stored once.
  Symbol constant(const Tensor& tensor, DType dtype, const std::string& name = {});
  Symbol number(Scalar value, DType dtype);
  Symbol list(const Ints& values);
  /// Adds an operator with a result of each of the `dtypes`.
  std::vector<Symbol> add(std::string_view type, const std::vector<Symbol>& inputs, Attributes attributes,
                          const std::vector<DType>& dtypes);
  /// Removes whatever `output` does not need.
  void prune(Symbol output);

  /// The path that the names of new symbols start with.
  std::string layer;
  /// By a symbol's id.
  std::vector<std::string> names{""};
  std::vector<Operator> operators;
  std::vector<Initializer> initializers;

 private:
  Symbol shared_constant(const std::string& key, const std::string& name, DType dtype, const Tensor& tensor);

  std::map<std::string, int64_t> name_counts_;
  std::map<std::string, Symbol> constants_;
};

/// An operator with one result. At least one term is a symbol.
Symbol op(std::string_view type, const std::vector<Term>& terms, Attributes attributes = {});
/// It adds nothing if `x` has that type.
Symbol cast(Symbol x, DType dtype);
Symbol operator+(const Term& a, const Term& b);
Symbol operator-(const Term& a, const Term& b);
Symbol operator*(const Term& a, const Term& b);
Symbol operator/(const Term& a, const Term& b);

/// ONNX's number for the type.
int64_t type_code(DType dtype);
/// Always a copy.
Tensor row_major_on_cpu(const Tensor& tensor, DType dtype);

}  // namespace wick::graph::onnx
