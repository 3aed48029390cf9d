// `+=` and its kin, and the methods that do the same outside the graph.
//
// The tape has no changes in place. Where a gradient is recorded, the result is computed as by `+`, and then
// takes the target's place behind all of its handles. Whatever saved the old values keeps them.
#include <unordered_set>
#include <utility>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/kernels/elementwise.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace {

struct Arithmetic {
  BinaryOp op;
  /// Its name in the record.
  std::string_view name;
  std::string_view symbol;
  Tensor (*function)(const Operand&, const Operand&);
};

constexpr Arithmetic addition{BinaryOp::add, "add", "+=", operator+ };
constexpr Arithmetic subtraction{BinaryOp::sub, "sub", "-=", operator- };
constexpr Arithmetic multiplication{BinaryOp::mul, "mul", "*=", operator* };
constexpr Arithmetic division{BinaryOp::div, "div", "/=", operator/ };

Tensor change_in_place(std::string_view name, BinaryOp op, const Tensor& target, const Operand& other) {
  if (op == BinaryOp::sub) check_subtractable(name, target, other);
  if (op == BinaryOp::div && !is_floating(target.dtype()))
    fail(name, "a quotient is real, but the result must fit the {} tensor {}", target.dtype(),
         target.shape());
  const Operand operand = in_place_operand(name, target, other);
  begin_in_place(name, target);
  kernels<ElementwiseKernels>(target.device()).binary(op, target, operand, target);
  return target;
}

/// Whether anything can see the target's memory but its own handles, and the calls that saved it on the way
/// to `result`.
bool is_shared(const Tensor& target, const Tensor& result) {
  const std::shared_ptr<Storage>& storage = impl(target).storage;
  int64_t others = storage.use_count() - 1;
  std::vector<const autograd::Node*> nodes{impl(result).node.get()};
  std::unordered_set<const autograd::Node*> found;
  for (size_t i = 0; others > 0 && i < nodes.size(); ++i) {
    for (const autograd::SavedTensor& saved : nodes[i]->saved) {
      if (saved.tensor.defined() && impl(saved.tensor).storage == storage) --others;
    }
    for (const autograd::Edge& input : nodes[i]->inputs) {
      if (input.node && found.insert(input.node.get()).second) nodes.push_back(input.node.get());
    }
  }
  return others > 0 || storage->is_external;
}

Tensor replace_in_graph(const Arithmetic& arithmetic, const Tensor& target, const Operand& other) {
  const std::string_view symbol = arithmetic.symbol;
  if (target.requires_grad() && target.is_leaf()) {
    fail(symbol,
         "the tensor {} is a leaf that needs a gradient, but such a one may only be changed under NoGrad",
         target.shape());
  }
  {
    const NoGrad only_types_and_shapes;
    in_place_operand(symbol, target, other);
  }
  const Tensor result = arithmetic.function(target, other).to(target.dtype());
  if (is_shared(target, result)) {
    fail(
        symbol,
        "the tensor {} shares its memory, as a view, its base and a checkpoint's input do, but a change that "
        "records a gradient would not reach the others: write `x = x {} y`",
        target.shape(), symbol.front());
  }
  TensorImpl& self = impl(target);
  // As in PyTorch, hooks stay with the old values, and retain_grad() moves to the new ones.
  if (self.requires_grad && std::exchange(self.node->outputs[self.output].keeps_grad, false))
    result.retain_grad();
  // The record tells by the version that the tensor has changed.
  impl(result).storage->version = self.storage->version + 1;
  self = impl(result);
  return target;
}

Tensor assign(const Arithmetic& arithmetic, const Tensor& target, const Operand& other) {
  if (graph::is_watched())
    return graph::call(arithmetic.name, {target, other}, {},
                       [&] { return assign(arithmetic, target, other); });
  check_defined(arithmetic.symbol, {"the tensor", target});
  if (autograd::is_tracked(target) || autograd::is_tracked(other.tensor()))
    return replace_in_graph(arithmetic, target, other);
  return change_in_place(arithmetic.symbol, arithmetic.op, target, other);
}

Tensor assign_to_temporary(const Arithmetic& arithmetic, const Tensor& view, const Operand& other) {
  if (view.defined() && is_exclusive(view)) {
    fail(arithmetic.symbol,
         "the tensor {} is a temporary copy, as x[mask] and x[indices] are, so the change would be lost: use "
         "where() or scatter_add()",
         view.shape());
  }
  return assign(arithmetic, view, other);
}

}  // namespace

Tensor Tensor::sub_(const Operand& other, Scalar alpha) const {
  check_subtractable("sub_", *this, other);
  const bool is_real = is_floating(alpha.dtype());
  if (is_real && !is_floating(dtype())) {
    fail("sub_", "alpha is the real {}, but the {} tensor {} expects an integer", alpha.to<double>(), dtype(),
         shape());
  }
  const Operand source = in_place_operand("sub_", *this, other);
  begin_in_place("sub_", *this);
  kernels<CopyKernels>(device()).add(*this, source,
                                     is_real ? Scalar(-alpha.to<double>()) : Scalar(-alpha.to<uint64_t>()));
  return *this;
}

Tensor Tensor::mul_(const Operand& other) const {
  return change_in_place("mul_", BinaryOp::mul, *this, other);
}
Tensor Tensor::div_(const Operand& other) const {
  return change_in_place("div_", BinaryOp::div, *this, other);
}

Tensor operator+=(const Tensor& target, const Operand& other) { return assign(addition, target, other); }
Tensor operator-=(const Tensor& target, const Operand& other) { return assign(subtraction, target, other); }
Tensor operator*=(const Tensor& target, const Operand& other) {
  return assign(multiplication, target, other);
}
Tensor operator/=(const Tensor& target, const Operand& other) { return assign(division, target, other); }

Tensor operator+=(Tensor&& view, const Operand& other) { return assign_to_temporary(addition, view, other); }
Tensor operator-=(Tensor&& view, const Operand& other) {
  return assign_to_temporary(subtraction, view, other);
}
Tensor operator*=(Tensor&& view, const Operand& other) {
  return assign_to_temporary(multiplication, view, other);
}
Tensor operator/=(Tensor&& view, const Operand& other) { return assign_to_temporary(division, view, other); }

}  // namespace wick
