// One pass over a dense [outer, n, inner] with a factor or a sum for each of [outer, inner]. Several short
// rows are taken as one stretch, so that plain loops read memory in order and vectorise for any `inner`.
#pragma once

#include <bit>

#include "wick/ops/cpu/tasks.h"
#include "wick/ops/kernels/reduce.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

/// The order of all additions is the same for any number of threads.
class Stretches {
 public:
  explicit Stretches(const Folded& shape)
      : shape_(shape),
        width_(shape.inner *
               static_cast<int64_t>(std::min(std::bit_ceil<uint64_t>(ceil_div(least_width, shape.inner)),
                                             std::bit_floor<uint64_t>(shape.n)))),
        count_(ceil_div(shape.n * shape.inner, width_)),
        chunks_(ceil_div(count_, most_terms)) {}

  /// Calls `body(begin, count, factors, sums)` for each stretch, with a factor and a running sum of type C
  /// for each of its elements. `factors` may be null. If it `keeps_sums`, it returns them for add_up().
  /// While so many whole stretches remain, it calls `body.operator()<together>` for the first of them.
  template <class C, int64_t together = 1, class F, class Body>
  Tensor for_each(const F* factors, bool keeps_sums, const Body& body) const {
    const int64_t tasks = shape_.outer * chunks_;
    Tensor kept =
        keeps_sums ? allocate({tasks, shape_.inner, sizeof(C)}, DType::uint8, Device::cpu()) : Tensor();
    parallel_for(tasks, count_ / chunks_ * width_, [&, all = elements<C>(kept)](int64_t first, int64_t last) {
      const int64_t room = ceil_div(width_, 16) * 16;
      C* const tiled = reinterpret_cast<C*>(thread_scratch(2 * room * sizeof(C) / sizeof(float)));
      vectorized([=, *this, sums = tiled + room] {
        const auto [outer, n, inner] = shape_;
        for (int64_t task = first; task < last; ++task) {
          const int64_t o = task / chunks_;
          if (factors != nullptr) {
            for (int64_t c = 0; c < inner; ++c) tiled[c] = static_cast<C>(factors[o * inner + c]);
            for (int64_t done = inner; done < width_; done *= 2) std::copy_n(tiled, done, tiled + done);
          }
          if (keeps_sums) std::fill_n(sums, width_, C{});
          const Span own = piece(count_, chunks_, task % chunks_);
          const int64_t end = std::min(own.end * width_, n * inner);
          int64_t begin = own.begin * width_;
          if constexpr (together > 1) {
            for (; begin + together * width_ <= end; begin += together * width_)
              body.template operator()<together>(o * n * inner + begin, width_, tiled, sums);
          }
          for (; begin < end; begin += width_)
            body(o * n * inner + begin, std::min(width_, n * inner - begin), tiled, sums);
          if (!keeps_sums) continue;
          for (int64_t half = width_ / 2; half >= inner; half /= 2) {
#pragma omp simd
            for (int64_t i = 0; i < half; ++i) sums[i] += sums[half + i];
          }
          std::copy_n(sums, inner, all + task * inner);
        }
      });
    });
    return kept;
  }

  /// Calls `finish(index, total)` for each of [outer, inner].
  template <class C, class Total, class Finish>
  void add_up(const Tensor& kept, const Finish& finish) const {
    constexpr int64_t block = 256;
    const int64_t inner = shape_.inner;
    const int64_t blocks = ceil_div(inner, block);
    parallel_vectorized(shape_.outer * blocks, chunks_ * std::min(inner, block),
                        [=, *this, all = elements<C>(kept)](int64_t first, int64_t last) {
                          for (int64_t task = first; task < last; ++task) {
                            const int64_t o = task / blocks;
                            const int64_t begin = task % blocks * block;
                            const int64_t count = std::min(block, inner - begin);
                            std::array<Total, block> totals;
                            std::fill_n(totals.begin(), count, 0);
                            for (int64_t chunk = o * chunks_; chunk < (o + 1) * chunks_; ++chunk) {
                              for (int64_t i = 0; i < count; ++i) totals[i] += all[chunk * inner + begin + i];
                            }
                            for (int64_t i = 0; i < count; ++i) finish(o * inner + begin + i, totals[i]);
                          }
                        });
  }

 private:
  static constexpr int64_t least_width = 256;
  /// A task is a chunk of at most so many stretches, which bounds the rounding of its sums.
  static constexpr int64_t most_terms = 64;

  Folded shape_;
  /// It is `inner` times a power of two.
  int64_t width_;
  /// For each of `outer`: the stretches, of which the last may be short, and their chunks.
  int64_t count_;
  int64_t chunks_;
};

}  // namespace wick::cpu
