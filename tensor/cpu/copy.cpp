// Copy, fill and add on the CPU.
#include "wick/tensor/cpu/flat_view.h"
#include "wick/tensor/cpu/strided_copy.h"
#include "wick/tensor/kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace wick {
namespace {

/// A float32 result this long would not stay in the cache anyway.
constexpr int64_t least_streamed = int64_t{1} << 23;

/// Widens without reading the target into the cache, which spares two fifths of the traffic.
void widen_streaming(float* to, const BFloat16* from, int64_t count) {
  int64_t i = 0;
#ifdef __x86_64__
  for (; i < count && reinterpret_cast<uintptr_t>(to + i) % sizeof(__m128i) != 0; ++i) to[i] = from[i];
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), _mm_unpacklo_epi16(_mm_setzero_si128(), halves));
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i + 4), _mm_unpackhi_epi16(_mm_setzero_si128(), halves));
  }
  _mm_sfence();
#endif
  for (; i < count; ++i) to[i] = from[i];
}

/// Each thread converts one long run of the `total` elements at `to`.
void assign_dense(std::byte* to, DType dtype, int64_t total, const cpu::FlatView& from) {
  const bool may_stream = dtype == DType::float32 && total >= least_streamed;
  const auto* const halves =
      static_cast<BFloat16*>(may_stream ? from.direct(0, total, DType::bfloat16) : nullptr);
  cpu::parallel_for(ceil_div(total, cpu::block_size), cpu::block_size, [&](int64_t first, int64_t last) {
    const int64_t begin = first * cpu::block_size;
    const int64_t count = std::min(last * cpu::block_size, total) - begin;
    if (halves != nullptr)
      return widen_streaming(reinterpret_cast<float*>(to) + begin, halves + begin, count);
    from.gather(begin, count, to + begin * element_size(dtype), dtype);
  });
}

void assign(const Tensor& target, const Operand& source) {
  if (target.numel() == 0) return;
  const Shape order = dim_order(target);
  const DType dtype = target.dtype();
  const cpu::FlatView to(target, order);
  const cpu::FlatView from(source, order);
  if (void* all = to.direct(0, target.numel(), dtype))
    return assign_dense(static_cast<std::byte*>(all), dtype, target.numel(), from);
  cpu::for_each_block(target.numel(), [&](int64_t begin, int64_t count) {
    if (void* in_place = to.direct(begin, count, dtype)) return from.gather(begin, count, in_place, dtype);
    alignas(64) std::array<std::byte, cpu::block_size * sizeof(double)> buffer;
    from.gather(begin, count, buffer.data(), dtype);
    to.scatter(begin, count, buffer.data(), dtype);
  });
}

struct CpuCopy final : CopyKernels {
  void copy(const Tensor& target, const Tensor& source) const override {
    if (target.dtype() == source.dtype()) return cpu::strided_copy(target, source);
    assign(target, source);
  }

  void fill(const Tensor& target, Scalar value) const override { assign(target, value); }

  void add(const Tensor& target, const Operand& source, Scalar alpha) const override {
    visit_compute(target.dtype(), [&]<class T>() {
      using W = Wrapping<T>;
      const auto scale = static_cast<W>(alpha.to<T>());
      const auto add = [scale](T a, T b) {
        return static_cast<T>(static_cast<W>(a) + scale * static_cast<W>(b));
      };
      cpu::map_arithmetic<T>(add, target, target, source);
    });
  }
};

}  // namespace

const CopyKernels& CopyKernels::cpu() { return instance<CpuCopy>; }

}  // namespace wick
