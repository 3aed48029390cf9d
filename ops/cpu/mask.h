// ReLU masks on the CPU, a block at a time. Element 16 j + i of a block is bit j of its word i, so that a
// vector of elements fills a vector of words without moving between lanes.
#pragma once

#include <array>
#include <bit>
#include <cmath>

#include "wick/ops/kernels/epilogue.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {

inline constexpr int64_t mask_lanes = mask_block / 32;
using MaskWords = std::array<uint32_t, mask_lanes>;

/// Calls `body(begin, count)`, vectorized and in parallel, for each mask block of `total` elements.
template <class Body>
void for_each_mask_block(int64_t total, const Body& body) {
  parallel_vectorized(ceil_div(total, mask_block), mask_block, [=](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block)
      body(block * mask_block, std::min(mask_block, total - block * mask_block));
  });
}

/// Two bits of each word go at a time, so that 16-bit elements fill a vector too.
using WideWords = std::array<uint32_t, 2 * mask_lanes>;

inline WideWords wide_words(const MaskWords& mask) {
  WideWords words;
  for (int64_t lane = 0; lane < mask_lanes; ++lane) words[lane] = words[mask_lanes + lane] = mask[lane];
  return words;
}

inline MaskWords mask_words(const WideWords& words) {
  MaskWords mask;
  for (int64_t lane = 0; lane < mask_lanes; ++lane) mask[lane] = words[lane] | words[mask_lanes + lane];
  return mask;
}

/// GCC would make a branch of `holds ? bit : 0` where a word takes it.
inline uint32_t bit_if(bool holds, uint32_t bit) { return bit & -static_cast<uint32_t>(holds); }

/// Calls `body(element, lane, bit)` for the first `count` elements of a block. Lanes are those of WideWords.
template <class Body>
void for_each_mask_bit(int64_t count, const Body& body) {
  constexpr int64_t lanes = 2 * mask_lanes;
  WideWords bits;
  for (int64_t lane = 0; lane < lanes; ++lane) bits[lane] = lane < mask_lanes ? 1 : 2;
  int64_t first = 0;
  uint32_t shift = 0;
  for (; first + lanes <= count; first += lanes, shift += 2) {
#pragma omp simd
    for (int64_t lane = 0; lane < lanes; ++lane) body(first + lane, lane, bits[lane] << shift);
  }
  for (int64_t lane = 0; first + lane < count; ++lane) body(first + lane, lane, bits[lane] << shift);
}

/// A bfloat16 is chosen as bits, which needs no arithmetic or rounding.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, BFloat16>, uint16_t, T>;

/// y = relu(x) for one block. `mask` is the whole mask, or null, and the block starts at `begin`.
template <class T>
void relu_block(int64_t begin, int64_t count, const T* x, float six_from, T* y, MaskWords* mask) {
  WideWords words{};
  const auto six = std::bit_cast<Stored<T>>(convert<T>(6.0F));
  const auto apply = [&](auto is_capped) {
    for_each_mask_bit(count, [&](int64_t i, int64_t lane, uint32_t bit) {
      const Compute<T> v = x[i];
      const Stored<T> stored = reinterpret_cast<const Stored<T>*>(x)[i];
      const bool is_six = is_capped && v >= six_from;
      words[lane] |= bit_if(!is_six, bit_if(!(v <= 0), bit));
      reinterpret_cast<Stored<T>*>(y)[i] = v <= 0 ? 0 : is_six ? six : stored;
    });
  };
  // A plain ReLU has a loop of its own, without the second comparison.
  std::isnan(six_from) ? apply(std::false_type()) : apply(std::true_type());
  if (mask != nullptr) mask[begin / mask_block] = mask_words(words);
}

/// out[i] = grad[i] or 0, for the block that starts at `begin`.
template <class T>
void mask_block_gradient(int64_t begin, int64_t count, const T* grad, const MaskWords* mask, T* out) {
  const WideWords words = wide_words(mask[begin / mask_block]);
  for_each_mask_bit(count, [&](int64_t i, int64_t lane, uint32_t bit) {
    const Stored<T> g = reinterpret_cast<const Stored<T>*>(grad)[i];
    reinterpret_cast<Stored<T>*>(out)[i] = (words[lane] & bit) != 0 ? g : 0;
  });
}

}  // namespace wick::cpu
