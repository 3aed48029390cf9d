// Element-wise kernels on the CPU.
#include "wick/ops/kernels/elementwise.h"

#include <utility>

#include "wick/ops/cpu/vector_math.h"
#include "wick/tensor/cpu/flat_view.h"

namespace wick {
namespace {

/// Calls `body.operator()<op>()`, so that the switch in the maths leaves the loop at compile time.
template <class Op, class Body>
void visit_op(Op op, const Body& body) {
  [&]<size_t... index>(std::index_sequence<index...>) {
    ((op == static_cast<Op>(index) ? body.template operator()<static_cast<Op>(index)>() : void()), ...);
  }(std::make_index_sequence<static_cast<size_t>(Op::count)>());
}

template <class Body>
void visit_unary(Unary function, DType dtype, const Body& body) {
  visit_op(function.op, [&]<UnaryOp op>() {
    if (dtype == DType::float64) return body.template operator()<op>(function.first, function.second);
    body.template operator()<op>(static_cast<float>(function.first), static_cast<float>(function.second));
  });
}

struct CpuElementwise final : ElementwiseKernels {
  void unary(Unary function, const Tensor& x, const Tensor& out) const override {
    visit_unary(function, out.dtype(), [&]<UnaryOp op, class T>(T first, T second) {
      cpu::map<T>([=](T value) { return math::unary(op, value, first, second); }, out, x);
    });
  }

  void unary_gradient(Unary function, const Tensor& grad, const Tensor& saved,
                      const Tensor& out) const override {
    visit_unary(function, out.dtype(), [&]<UnaryOp op, class T>(T first, T second) {
      cpu::map<T>([=](T g, T value) { return math::unary_gradient(op, g, value, first, second); }, out, grad,
                  saved);
    });
  }

  void binary(BinaryOp which, const Operand& a, const Operand& b, const Tensor& out) const override {
    visit_compute(out.dtype(), [&]<class T>() {
      visit_op(which, [&]<BinaryOp op>() {
        const auto function = [](T left, T right) { return math::binary(op, left, right); };
        if constexpr (op == BinaryOp::add || op == BinaryOp::mul) {
          cpu::map_arithmetic<T>(function, out, a, b);
        } else {
          cpu::map<T>(function, out, a, b);
        }
      });
    });
  }

  void compare(CompareOp which, DType common, const Operand& a, const Operand& b,
               const Tensor& out) const override {
    visit_compute(common, [&]<class T>() {
      visit_op(which, [&]<CompareOp op>() {
        cpu::map<T>([](T left, T right) { return math::compare(op, left, right); }, out, a, b);
      });
    });
  }

  void where(const Tensor& condition, const Operand& a, const Operand& b, const Tensor& out) const override {
    visit_compute(out.dtype(), [&]<class T>() {
      cpu::map<T>([](T holds, T left, T right) { return holds != 0 ? left : right; }, out, condition, a, b);
    });
  }
};

}  // namespace

const ElementwiseKernels& ElementwiseKernels::cpu() { return instance<CpuElementwise>; }

}  // namespace wick
