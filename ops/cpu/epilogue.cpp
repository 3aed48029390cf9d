// Activations on the CPU, with the residual's sum before them.
#include "wick/ops/cpu/activation.h"
#include "wick/ops/cpu/float_formulas.h"
#include "wick/ops/cpu/mask.h"
#include "wick/ops/cpu/vector_math.h"

namespace wick {
namespace cpu {
namespace {

/// out[i] = element(formula, i).
template <class T, class Element>
void map_formula(Activation activation, int64_t count, T* out, const Element& element) {
  visit_activation(activation, [&]<class Formula>(Formula) {
    if constexpr (is_formula(Formula::saves)) {
      vectorized([=] {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) out[i] = convert<T>(element(FormulaIn<Formula, Compute<T>>(), i));
      });
    }
  });
}

}  // namespace

template <class T>
void activate_block(Activation activation, int64_t count, const T* x, T* y) {
  map_formula(activation, count, y,
              [x]<class Formula>(Formula, int64_t i) { return Formula::value(Compute<T>(x[i])); });
}

template <class T>
void activation_gradient_block(Activation activation, int64_t count, const T* grad, const T* saved, T* out) {
  map_formula(activation, count, out, [grad, saved]<class Formula>(Formula, int64_t i) {
    return Formula::gradient(Compute<T>(grad[i]), Compute<T>(saved[i]));
  });
}

template void activate_block(Activation, int64_t, const float*, float*);
template void activate_block(Activation, int64_t, const double*, double*);
template void activate_block(Activation, int64_t, const BFloat16*, BFloat16*);
template void activation_gradient_block(Activation, int64_t, const float*, const float*, float*);
template void activation_gradient_block(Activation, int64_t, const double*, const double*, double*);
template void activation_gradient_block(Activation, int64_t, const BFloat16*, const BFloat16*, BFloat16*);

}  // namespace cpu

namespace {

struct CpuEpilogue final : EpilogueKernels {
  void forward(const Tensor& x, const Epilogue& epilogue, const Tensor& y) const override {
    if (epilogue.activation == Activation::none && !epilogue.residual.defined()) return;
    visit_floating(x.dtype(), [&]<class T>() {
      const auto block = [in = elements<T>(x), residual = elements<T>(epilogue.residual),
                          sum = elements<T>(epilogue.input_for(y)), out = elements<T>(y),
                          mask = elements<cpu::MaskWords>(epilogue.mask()), activation = epilogue.activation,
                          saves = epilogue.saves(),
                          six_from = epilogue.six_from(y.dtype())](int64_t begin, int64_t count) {
        const T* values = in + begin;
        if (residual != nullptr) {
#pragma omp simd
          for (int64_t i = begin; i < begin + count; ++i) sum[i] = convert<T>(in[i] + residual[i]);
          values = sum + begin;
        }
        if (is_formula(saves)) cpu::activate_block(activation, count, values, out + begin);
        if (saves == Saves::mask) cpu::relu_block(begin, count, values, six_from, out + begin, mask);
      };
      cpu::for_each_mask_block(x.numel(), block);
    });
  }

  void backward(const Tensor& grad, const Epilogue& epilogue, const Tensor& out) const override {
    visit_floating(grad.dtype(), [&]<class T>() {
      const auto block = [in = elements<T>(grad), result = elements<T>(out),
                          saved = elements<void>(epilogue.saved), activation = epilogue.activation,
                          is_mask = epilogue.saves() == Saves::mask](int64_t begin, int64_t count) {
        if (is_mask)
          return cpu::mask_block_gradient(begin, count, in + begin, static_cast<cpu::MaskWords*>(saved),
                                          result + begin);
        cpu::activation_gradient_block(activation, count, in + begin, static_cast<T*>(saved) + begin,
                                       result + begin);
      };
      cpu::for_each_mask_block(grad.numel(), block);
    });
  }
};

}  // namespace

const EpilogueKernels& EpilogueKernels::cpu() { return instance<CpuEpilogue>; }

}  // namespace wick
