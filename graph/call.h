// The one place that every public op passes through, for the record and the profile. An op starts with:
//
//   if (graph::is_watched())
//     return graph::call("softmax", {x}, {{"dim", dim}}, [&] { return softmax(x, dim); });
//
// When nothing watches, that costs a test of two flags. Otherwise the op calls itself once more, and
// is_watched() lets that call through.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "wick/graph/graph.h"

namespace wick::graph {

/// A tensor, which may be undefined, or a number.
struct Input {
  Input(Tensor tensor) : tensor(std::move(tensor)) {}
  Input(const Operand& operand)
      : tensor(operand.tensor()),
        number(operand.is_tensor() ? std::nullopt : std::optional(operand.number())) {}

  Tensor tensor;
  std::optional<Scalar> number{};
};

using Inputs = std::vector<Input>;

bool is_watched();

/// Returns what `op_itself` does, whose first step must be to ask is_watched().
Tensor call(std::string_view op, const Inputs& inputs, Attributes attributes,
            const std::function<Tensor()>& op_itself);
ValuesAndIndices call(std::string_view op, const Inputs& inputs, Attributes attributes,
                      const std::function<ValuesAndIndices()>& op_itself);
std::vector<Tensor> call(std::string_view op, const Inputs& inputs, Attributes attributes,
                         const std::function<std::vector<Tensor>()>& op_itself);

/// For a function of the user's, which has been computed by the time that Wick hears of it.
void add_finished_call(std::string_view op, const std::vector<Tensor>& inputs,
                       std::span<const Tensor> outputs);

}  // namespace wick::graph
