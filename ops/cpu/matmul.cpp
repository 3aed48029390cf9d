// Batched matrix products on the CPU.
#include "wick/ops/cpu/gemm.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

/// Where the matrix at `position` of the batch starts.
int64_t matrix_offset(const Tensor& x, int64_t position) {
  int64_t offset = 0;
  for (int64_t d = x.dim() - 3; d >= 0; --d) {
    offset += position % x.shape()[d] * x.strides()[d];
    position /= x.shape()[d];
  }
  return offset;
}

template <class T>
void multiply_each(const Tensor& a, const Tensor& b, const GradOut& out) {
  const int64_t m = a.size(-2);
  const int64_t n = b.size(-1);
  const int64_t k = a.size(-1);
  const int64_t batch = out.tensor.numel() / (m * n);
  const cpu::Gemm<T> first{m,
                           n,
                           k,
                           {elements<T>(a), matrix_layout(a)},
                           {elements<T>(b), matrix_layout(b)},
                           elements<T>(out.tensor),
                           n,
                           out.accumulate};
  const auto products = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      cpu::Gemm<T> product = first;
      product.a.data += matrix_offset(a, i);
      product.b.data += matrix_offset(b, i);
      product.c += i * m * n;
      cpu::gemm(product);
    }
  };
  if (batch < get_num_threads()) return products(0, batch);
  cpu::parallel_for(batch, m * n * k / 8, products);
}

/// Widening keeps the order in memory. That can interleave overlapping matrices, which then need a copy.
Tensor wide_matrices(const Tensor& x) {
  const Tensor wide = cpu::widened(x);
  return has_matrix_layout(wide) ? wide : in_format(wide, MemoryFormat::contiguous);
}

struct CpuMatmul final : MatmulKernels {
  bool takes_nested_batches() const override { return true; }

  void multiply(const Tensor& a, const Tensor& b, const Epilogue& epilogue,
                const GradOut& out) const override {
    if (out.tensor.numel() == 0) return;
    const Tensor& bias = epilogue.bias;
    const Tensor& sum = epilogue.input_for(out.tensor);
    cpu::with_wide_result({sum, out.accumulate}, [&]<class T>(const GradOut& wide) {
      if (bias.defined()) {
        copy_into(wide.tensor, view::expand(bias, wide.tensor.shape()));
      } else if (a.size(-1) == 0 && !wide.accumulate) {
        CopyKernels::cpu().fill(wide.tensor, 0);
      }
      if (a.size(-1) > 0)
        multiply_each<T>(wide_matrices(a), wide_matrices(b),
                         {wide.tensor, wide.accumulate || bias.defined()});
    });
    EpilogueKernels::cpu().forward(sum, epilogue, out.tensor);
  }
};

}  // namespace

const MatmulKernels& MatmulKernels::cpu() { return instance<CpuMatmul>; }

}  // namespace wick
