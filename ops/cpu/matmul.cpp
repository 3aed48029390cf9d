// Batched matrix products on the CPU.
#include "wick/ops/cpu/amx.h"
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/gemm.h"
#include "wick/ops/cpu/panel_product.h"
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

/// A dense matrix as images of one pixel, or as 1 x 1 filters: one for each of its rows in memory.
Tensor as_pixels(const Tensor& x) {
  const auto [transposed, leading] = matrix_layout(x);
  return view::strided(x, {x.size(transposed ? -1 : -2), leading, 1, 1}, {leading, 1, leading, leading});
}

/// In float32 the library is ahead where packing cannot pay: on small products, and on nearly vectors.
bool is_worth_packing(int64_t m, int64_t n, int64_t k, DType dtype) {
  if (cpu::words_for(dtype) == cpu::Words::bfloat16_pairs) return k > 0;
  return dtype != DType::float64 && std::min({m, n, k}) >= 8 && m * n * k >= int64_t{1} << 18;
}

/// The three products of a linear layer are the passes of a 1 x 1 convolution. Returns false if Wick's own
/// kernels do not take this product.
bool multiply_as_convolution(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out) {
  const int64_t m = a.size(-2);
  const int64_t n = b.size(-1);
  const int64_t k = a.size(-1);
  if (!cpu::supports(cpu::Feature::avx2) || !is_worth_packing(m, n, k, a.dtype()) ||
      out.tensor.numel() != m * n)
    return false;
  const MatrixLayout left = matrix_layout(a);
  const MatrixLayout right = matrix_layout(b);
  if (left.leading != (left.transposed ? m : k) || right.leading != (right.transposed ? k : n)) return false;

  constexpr Window pixel{.in = 1, .out = 1, .kernel = 1, .stride = 1, .padding = 0, .dilation = 1};
  const cpu::ConvAlgorithm& direct = cpu::ConvAlgorithm::direct();
  const GradOut result{as_pixels(out.tensor), out.accumulate};
  if (right.transposed) {
    if (left.transposed || out.accumulate) return false;
    direct.forward({m, k, n, 1, pixel, pixel}, as_pixels(a), as_pixels(b), bias, result.tensor);
  } else if (bias.defined()) {
    return false;
  } else if (left.transposed) {
    direct.weight_gradient({k, n, m, 1, pixel, pixel}, as_pixels(a), as_pixels(b), result);
  } else {
    direct.input_gradient({m, n, k, 1, pixel, pixel}, as_pixels(a), as_pixels(b), result);
  }
  return true;
}

void multiply_widened(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out) {
  cpu::with_wide_result(out, [&]<class T>(const GradOut& wide) {
    if (bias.defined()) {
      copy_into(wide.tensor, view::expand(bias, wide.tensor.shape()));
    } else if (a.size(-1) == 0 && !wide.accumulate) {
      CopyKernels::cpu().fill(wide.tensor, 0);
    }
    if (a.size(-1) > 0)
      multiply_each<T>(wide_matrices(a), wide_matrices(b), {wide.tensor, wide.accumulate || bias.defined()});
  });
}

struct CpuMatmul final : MatmulKernels {
  bool takes_nested_batches() const override { return true; }

  void multiply(const Tensor& a, const Tensor& b, const Epilogue& epilogue,
                const GradOut& out) const override {
    if (out.tensor.numel() == 0) return;
    const GradOut sum{epilogue.input_for(out.tensor), out.accumulate};
    if (cpu::amx::multiply(a, b, epilogue.bias, sum))
      return EpilogueKernels::cpu().forward(sum.tensor, epilogue, out.tensor);
    if (!multiply_as_convolution(a, b, epilogue.bias, sum)) multiply_widened(a, b, epilogue.bias, sum);
    EpilogueKernels::cpu().forward(sum.tensor, epilogue, out.tensor);
  }
};

}  // namespace

const MatmulKernels& MatmulKernels::cpu() { return instance<CpuMatmul>; }

}  // namespace wick
