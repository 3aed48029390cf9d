#include "wick/ops/cpu/tile_softmax.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cmath>

#include "wick/ops/cpu/row_vectors.h"

namespace wick::cpu {
namespace {

/// a = max(a, b), or a if either is NaN.
template <class V>
void raise(V& a, const V& b) {
  a = b > a ? b : a;
}

#ifdef __x86_64__
// GCC would split up a comparison of wider vectors before it inlines it.
[[gnu::target("avx2")]] inline void raise(Simd<8>::Floats& a, const Simd<8>::Floats& b) {
  a = _mm256_max_ps(b, a);
}
[[gnu::target("avx512f")]] inline void raise(Simd<16>::Floats& a, const Simd<16>::Floats& b) {
  a = _mm512_maskz_max_ps(0xffff, b, a);
}
inline void raise(Simd<4>::Floats& a, const Simd<4>::Floats& b) { a = _mm_max_ps(b, a); }
#endif

/// x = exp(x), for x up to 0. The C library's is slow on hidden scores, and products are slow on the denormal
/// numbers that it gives. So from exp(-60) down, which adds nothing to a sum of at least 1, it gives 0.
template <class S>
[[gnu::always_inline]] inline void to_weights(typename S::Floats& x) {
  using Floats = typename S::Floats;
  if constexpr (std::is_same_v<Floats, double>) {
    x = std::exp(x);
  } else {
    // exp(x) = 2^n 2^f. The sum with `rounder` has n + 87 in its low bits, which as an exponent give
    // 2^(n - 40), or 0 at the floor.
    constexpr auto log2_e = static_cast<float>(M_LOG2E);
    constexpr float rounder = 0x1.8p23F + 87;
    constexpr float unit = 0x1p40F;
    raise(x, -87 / log2_e - Floats{});
    const Floats rounded = x * log2_e + rounder;
    const Floats f = x * log2_e - (rounded - rounder);
    // This is a minimax fit of 2^f for |f| <= 1/2, with a relative error of 1e-7.
    Floats power = f * (unit * 0.00132647423F) + unit * 0.00967151798F;
    power = power * f + unit * 0.0555073376F;
    power = power * f + unit * 0.24022242F;
    power = power * f + unit * 0.693146978F;
    power = power * f + unit;
    x = power * reinterpret_cast<Floats>(reinterpret_cast<typename S::Bits>(rounded) << 23);
  }
}

/// A TileSoftmax by value, so that its numbers stay in registers.
template <class T>
struct ScoreRows {
  explicit ScoreRows(const TileSoftmax<T>& softmax)
      : count(softmax.products.rows()),
        columns(softmax.products.columns()),
        products(softmax.products.row(0)),
        pitch(softmax.products.pitch()),
        scale(softmax.scale),
        bias(softmax.bias.row(0)),
        bias_pitch(softmax.bias.rows() > 1 ? softmax.bias.pitch() : 0) {}

  template <class S>
  [[gnu::always_inline]] void load(typename S::Floats& scores, int64_t i, int64_t j) const {
    typename S::Floats added;
    S::load(scores, products + i * pitch + j);
    S::load(added, bias + i * bias_pitch + j);
    scores = scores * scale + added;
  }

  int64_t count;
  int64_t columns;
  T* products;
  int64_t pitch;
  T scale;
  const T* bias;
  int64_t bias_pitch;
};

}  // namespace

template <class T>
void TileSoftmax<T>::raise_maxima(T* maxima) const {
  with_vectors<T>([=, rows = ScoreRows(*this)]<class S>(S) {
    using Floats = typename S::Floats;
    for (int64_t i = 0; i < rows.count; ++i) {
      Floats largest = maxima[i] - Floats{};
      for (int64_t j = 0; j < rows.columns; j += S::lanes) {
        Floats scores;
        rows.template load<S>(scores, i, j);
        raise(largest, scores);
      }
      maxima[i] = fold_lanes(largest, [](auto& a, const auto& b) { raise(a, b); });
    }
  });
}

template <class T>
void TileSoftmax<T>::exponentiate(const T* maxima, T* sums) const {
  with_vectors<T>([=, rows = ScoreRows(*this)]<class S>(S) {
    using Floats = typename S::Floats;
    for (int64_t i = 0; i < rows.count; ++i) {
      const T shift = shift_for(maxima[i]);
      Floats sum{};
      for (int64_t j = 0; j < rows.columns; j += S::lanes) {
        Floats weights;
        rows.template load<S>(weights, i, j);
        weights -= shift;
        to_weights<S>(weights);
        S::store(rows.products + i * rows.pitch + j, weights);
        sum += weights;
      }
      sums[i] += sum_of_lanes(sum);
    }
  });
}

template <class T>
void TileSoftmax<T>::backward(const T* maxima, const T* factors, const T* means,
                              const Tile<T>& gradient) const {
  with_vectors<T>([=, rows = ScoreRows(*this), gradients = gradient.row(0)]<class S>(S) {
    using Floats = typename S::Floats;
    // One row's chain of steps is too long for the processor to overlap with the next, so several rows take
    // each loop together.
    constexpr int64_t together = 16;
    for (int64_t first = 0; first < rows.count; first += together) {
      const int64_t end = std::min(rows.count, first + together);
      T own_means[together];
      for (int64_t i = first; i < end; ++i) {
        const T shift = shift_for(maxima[i]);
        const T factor = factors[i];
        Floats sum{};
        for (int64_t j = 0; j < rows.columns; j += S::lanes) {
          Floats weights;
          Floats terms;
          rows.template load<S>(weights, i, j);
          weights -= shift;
          to_weights<S>(weights);
          weights *= factor;
          S::store(rows.products + i * rows.pitch + j, weights);
          S::load(terms, gradients + i * rows.pitch + j);
          sum += weights * terms;
        }
        own_means[i - first] = means != nullptr ? means[i] : sum_of_lanes(sum);
      }
      for (int64_t i = first; i < end; ++i) {
        const T mean = own_means[i - first];
        for (int64_t j = 0; j < rows.columns; j += S::lanes) {
          Floats weights;
          Floats terms;
          S::load(weights, rows.products + i * rows.pitch + j);
          S::load(terms, gradients + i * rows.pitch + j);
          S::store(gradients + i * rows.pitch + j, weights * (terms - mean));
        }
      }
    }
  });
}

template struct TileSoftmax<float>;
template struct TileSoftmax<double>;

}  // namespace wick::cpu
