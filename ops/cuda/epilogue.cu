// Bias, residual and activation on a GPU, in one pass.
#include "wick/ops/cuda/activation.cuh"
#include "wick/ops/cuda/epilogue.h"

namespace wick {
namespace cuda {
namespace {

/// `sum` gets the activation's input, unless it is null.
template <class T, bool with_formula>
__global__ void __launch_bounds__(block_threads, column_blocks)
    epilogue_kernel(Columns columns, const T* x, const T* bias, const T* residual,
                    Activator<T, with_formula> activator, T* sum, T* y) {
  float offsets[octet];
  columns.for_each_channel(
      [&](int lane, int64_t c) { offsets[lane] = bias == nullptr ? 0.0F : convert<float>(bias[c]); });
  columns.for_each_octet<octets_in_flight<T, 2>>(
      Operands<T>{x, residual}, [&](int64_t first, auto& values, auto& added) {
#pragma unroll
        for (int lane = 0; lane < octet; ++lane) values[lane] = values[lane] + offsets[lane] + added[lane];
        if (with_formula && sum != nullptr) store(sum, first, columns.total, values);
        activator.apply(values, first);
        store(y, first, columns.total, values);
      });
}

template <class T, bool with_formula>
__global__ void activation_backward_kernel(int64_t total, const T* grad, Activator<T, with_formula> activator,
                                           const T* saved, T* out) {
  for_each_item(ceil_div(total, octet), [&](int64_t item) {
    float values[octet];
    load(grad, item * octet, total, values);
    if constexpr (with_formula) {
      float saved_values[octet];
      load(saved, item * octet, total, saved_values);
      activator.differentiate(values, saved_values);
    } else {
      apply_mask(activator.mask[item], values);
    }
    store(out, item * octet, total, values);
  });
}

/// An undefined `x` stands for zeros.
void launch_epilogue(const Tensor& x, const Epilogue& epilogue, const Tensor& y) {
  const bool adds = epilogue.bias.defined() || epilogue.residual.defined();
  const Columns columns(y.numel(), epilogue.bias.defined() ? epilogue.bias.numel() : 1);
  visit_activator(y.dtype(), epilogue, [&]<class T, bool with_formula>() {
    launch_grid("epilogue", y.device(), columns.grid(y.device()), epilogue_kernel<T, with_formula>, columns,
                elements<T>(x), elements<T>(epilogue.bias), elements<T>(epilogue.residual),
                Activator<T, with_formula>(epilogue),
                elements<T>(adds && epilogue.keeps_input() ? x : Tensor()), elements<T>(y));
  });
}

struct CudaEpilogue final : EpilogueKernels {
  void forward(const Tensor& x, const Epilogue& epilogue, const Tensor& y) const override {
    apply_epilogue(x, {{}, epilogue.residual, epilogue.activation, epilogue.saved}, y);
  }

  void backward(const Tensor& grad, const Epilogue& epilogue, const Tensor& out) const override {
    visit_activator(grad.dtype(), epilogue, [&]<class T, bool with_formula>() {
      launch("activation_backward", grad.device(), ceil_div(grad.numel(), octet),
             activation_backward_kernel<T, with_formula>, grad.numel(), elements<T>(grad),
             Activator<T, with_formula>(epilogue), elements<T>(with_formula ? epilogue.saved : Tensor()),
             elements<T>(out));
    });
  }
};

}  // namespace

void apply_epilogue(const Tensor& x, const Epilogue& epilogue, const Tensor& y) {
  if (epilogue.bias.defined() || epilogue.residual.defined() || epilogue.activation != Activation::none)
    launch_epilogue(x, epilogue, y);
}

void fill_with_bias(const Tensor& y, const Tensor& bias) { launch_epilogue({}, {bias}, y); }

}  // namespace cuda

const EpilogueKernels& EpilogueKernels::cuda() { return instance<cuda::CudaEpilogue>; }

}  // namespace wick
