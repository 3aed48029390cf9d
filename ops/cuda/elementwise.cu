// Element-wise kernels on a GPU. The op is a run-time value: every thread takes the same branch, and memory
// is what they wait for, so a kernel for each op would only lengthen the build.
#include "wick/ops/kernels/elementwise.h"
#include "wick/tensor/cuda/map.cuh"

namespace wick {
namespace cuda {
namespace {

struct UnaryValue {
  explicit UnaryValue(Unary function)
      : op(function.op),
        first(static_cast<float>(function.first)),
        second(static_cast<float>(function.second)) {}
  __device__ float operator()(const float (&in)[1]) const { return math::unary(op, in[0], first, second); }

  UnaryOp op;
  float first;
  float second;
};

struct UnaryGradient : UnaryValue {
  using UnaryValue::UnaryValue;
  __device__ float operator()(const float (&in)[2]) const {
    return math::unary_gradient(op, in[0], in[1], first, second);
  }
};

struct Binary {
  template <class C>
  __device__ C operator()(const C (&in)[2]) const {
    return math::binary(op, in[0], in[1]);
  }
  BinaryOp op;
};

struct Compare {
  template <class C>
  __device__ bool operator()(const C (&in)[2]) const {
    return math::compare(op, in[0], in[1]);
  }
  CompareOp op;
};

struct Where {
  template <class C>
  __device__ C operator()(const C (&in)[3]) const {
    return in[0] != 0 ? in[1] : in[2];
  }
};

/// For ops with a bool operand or result, which the packed kernel never gets.
template <int arity, class Function>
void map_mixed(const char* name, DType compute, const Function& function, const Tensor& out,
               const std::array<Operand, arity>& inputs) {
  const MapOperands<arity> operands(out, inputs);
  if (is_floating(compute)) return map_strided<float>(name, out.device(), function, operands);
  map_strided<int64_t>(name, out.device(), function, operands);
}

struct CudaElementwise final : ElementwiseKernels {
  void unary(Unary function, const Tensor& x, const Tensor& out) const override {
    map_real("unary", out.device(), UnaryValue(function), MapOperands<1>(out, {x}));
  }

  void unary_gradient(Unary function, const Tensor& grad, const Tensor& saved,
                      const Tensor& out) const override {
    map_real("unary_gradient", out.device(), UnaryGradient(function), MapOperands<2>(out, {grad, saved}));
  }

  void binary(BinaryOp op, const Operand& a, const Operand& b, const Tensor& out) const override {
    map("binary", Binary{op}, out, a, b);
  }

  void compare(CompareOp op, DType common, const Operand& a, const Operand& b,
               const Tensor& out) const override {
    map_mixed<2>("compare", common, Compare{op}, out, {a, b});
  }

  void where(const Tensor& condition, const Operand& a, const Operand& b, const Tensor& out) const override {
    map_mixed<3>("where", out.dtype(), Where(), out, {condition, a, b});
  }
};

}  // namespace
}  // namespace cuda

const ElementwiseKernels& ElementwiseKernels::cuda() { return instance<cuda::CudaElementwise>; }

}  // namespace wick
