// ReLU on a GPU, alone or with a bias.
#include "wick/ops/cuda/epilogue.h"
#include "wick/ops/cuda/mask.cuh"

namespace wick {
namespace cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(block_threads, column_blocks)
    bias_relu_kernel(Columns columns, const T* x, const T* bias, bool relu, float six_from, T* y,
                     uint8_t* mask) {
  float offsets[octet];
  columns.for_each_channel(
      [&](int lane, int64_t c) { offsets[lane] = bias == nullptr ? 0.0F : convert<float>(bias[c]); });
  columns.for_each_octet<octets_in_flight<T, 1>>(Operands<T>{x}, [&](int64_t first, auto& values, auto&) {
#pragma unroll
    for (int lane = 0; lane < octet; ++lane) values[lane] += offsets[lane];
    if (relu) relu_octet(values, six_from, mask, first);
    store(y, first, columns.total, values);
  });
}

template <class T>
__global__ void relu_backward_kernel(int64_t total, const T* grad, const uint8_t* mask, T* out) {
  for_each_item(ceil_div(total, octet), [&](int64_t item) {
    float values[octet];
    load(grad, item * octet, total, values);
    apply_mask(mask[item], values);
    store(out, item * octet, total, values);
  });
}

/// An undefined `x` stands for zeros.
void bias_relu(const Tensor& x, const Tensor& bias, const FusedRelu& relu, const Tensor& y) {
  const Columns columns(y.numel(), bias.defined() ? bias.numel() : 1);
  visit_real(y.dtype(), [&]<class T>() {
    launch_grid("bias_relu", y.device(), columns.grid(y.device()), bias_relu_kernel<T>, columns,
                elements<T>(x), elements<T>(bias), relu.enabled, relu.six_from, elements<T>(y),
                elements<uint8_t>(relu.mask));
  });
}

struct CudaRelu final : ReluKernels {
  void forward(const Tensor& x, const FusedRelu& relu, const Tensor& y) const override {
    bias_relu(x, {}, relu, y);
  }

  void backward(const Tensor& grad, const Tensor& mask, const Tensor& out) const override {
    visit_real(grad.dtype(), [&]<class T>() {
      launch("relu_backward", grad.device(), ceil_div(grad.numel(), octet), relu_backward_kernel<T>,
             grad.numel(), elements<T>(grad), elements<uint8_t>(mask), elements<T>(out));
    });
  }
};

}  // namespace

void apply_epilogue(const Tensor& y, const Tensor& bias, const FusedRelu& relu) {
  if (bias.defined() || relu.enabled) bias_relu(y, bias, relu, y);
}

void fill_with_bias(const Tensor& y, const Tensor& bias) { bias_relu({}, bias, {}, y); }

}  // namespace cuda

const ReluKernels& ReluKernels::cuda() { return instance<cuda::CudaRelu>; }

}  // namespace wick
