// Reductions across a warp or a block, by shuffles.
#pragma once

#include <cstring>

#include "wick/tensor/cuda/pack.cuh"

namespace wick::cuda {

template <class State>
__device__ __forceinline__ State shuffle_xor(State state, int distance) {
  static_assert(sizeof(State) % sizeof(uint32_t) == 0);
  uint32_t words[sizeof(State) / sizeof(uint32_t)];
  memcpy(words, &state, sizeof state);
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(~0U, word, distance);
  memcpy(&state, words, sizeof state);
  return state;
}

/// Merges the states of a `group` of threads, one, a warp or a whole block, all of which must call it. Each
/// gets the same result if `merge` is commutative.
template <int group, class State, class Merge>
__device__ __forceinline__ State merge_across(State state, const Merge& merge) {
  static_assert(group == 1 || group == warp_threads || group == block_threads);
#pragma unroll
  for (int distance = group == 1 ? 0 : warp_threads / 2; distance > 0; distance /= 2)
    state = merge(state, shuffle_xor(state, distance));
  if constexpr (group == block_threads) {
    constexpr int warps = block_threads / warp_threads;
    __shared__ State of_warp[warps];
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = state;
    __syncthreads();
    state = of_warp[0];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp) state = merge(state, of_warp[warp]);
  }
  return state;
}

/// Calls `body(i)` for this thread's share of a row that its group works on.
template <int group, class Body>
__device__ __forceinline__ void for_each_in_row(int64_t length, const Body& body) {
  for (int64_t i = threadIdx.x % group; i < length; i += group) body(i);
}

/// Calls `body(i, a[i], b[i])` for this thread's share of such a row, 16 bytes at a time. If `body` returns a
/// value, it goes to out[i]. `b` may be null.
template <int group, class T, class Body>
__device__ __forceinline__ void sweep_row(int64_t length, const T* a, const std::type_identity_t<T>* b,
                                          std::type_identity_t<T>* out, const Body& body) {
  using C = Compute<T>;
  constexpr int lanes = pack_width<T>;
  constexpr bool writes = !std::is_void_v<std::invoke_result_t<Body, int64_t, C, C>>;
  for_each_in_row<group>(ceil_div(length, lanes), [&](int64_t pack) {
    const int64_t first = pack * lanes;
    C left[lanes];
    C right[lanes] = {};
    load(a, first, length, left);
    if (b != nullptr) load(b, first, length, right);
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
      if (first + lane >= length) continue;
      if constexpr (writes) {
        left[lane] = body(first + lane, left[lane], right[lane]);
      } else {
        body(first + lane, left[lane], right[lane]);
      }
    }
    if constexpr (writes) store(out, first, length, left);
  });
}

/// The same for one input and no output: `body(i, row[i])`.
template <int group, class T, class Body>
__device__ __forceinline__ void read_row(int64_t length, const T* row, const Body& body) {
  sweep_row<group>(length, row, nullptr, nullptr,
                   [&](int64_t i, Compute<T> value, Compute<T>) { body(i, value); });
}

template <int group>
__device__ __forceinline__ float sum_across(float value) {
  return merge_across<group>(value, [](float a, float b) { return a + b; });
}

/// The sum of `term(i)` over such a row.
template <int group, class Term>
__device__ __forceinline__ float sum_row(int64_t length, const Term& term) {
  float sum = 0;
  for_each_in_row<group>(length, [&](int64_t i) { sum += term(i); });
  return sum_across<group>(sum);
}

/// softmax(row)[i] = exp(row[i] - maximum) / sum. A NaN in the row shows in `sum`.
template <int group>
struct RowNormalizer {
  template <class T>
  __device__ RowNormalizer(const T* row, int64_t length) {
    float largest = -INFINITY;
    read_row<group>(length, row, [&](int64_t, float value) { largest = fmaxf(largest, value); });
    largest = merge_across<group>(largest, [](float a, float b) { return fmaxf(a, b); });
    float share = 0;
    read_row<group>(length, row, [&](int64_t, float value) { share += expf(value - largest); });
    maximum = largest;
    sum = sum_across<group>(share);
  }

  float maximum;
  float sum;
};

/// Calls `body.operator()<T, group>()` with the type of `dtype` and the threads that suit a row of `length`.
template <class Body>
void visit_rows(DType dtype, int64_t length, const Body& body) {
  visit_real(dtype, [&]<class T>() {
    if (length <= 1024) return body.template operator()<T, warp_threads>();
    body.template operator()<T, block_threads>();
  });
}

}  // namespace wick::cuda
