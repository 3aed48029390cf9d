// Sharing a loop between threads, and compiling its body for the best vector instructions of this CPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "wick/tensor/backend.h"

namespace wick::cpu {

/// Waking a thread costs about this many simple element operations.
inline constexpr int64_t parallel_threshold = 32768;

void parallel_for_erased(int64_t count, int64_t cost, void (*call)(const void*, int64_t, int64_t),
                         const void* body);

/// Calls `body(begin, end)` on one range of [0, count) for each thread worth waking. `cost` is the rough
/// number of element operations in one item. An exception from `body` reaches the caller.
template <class Body>
void parallel_for(int64_t count, int64_t cost, const Body& body) {
  const auto call = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  parallel_for_erased(count, cost, call, &body);
}

/// Each feature includes those before it. AVX2 comes with FMA, and AVX-512 with its VL, BW and DQ parts.
enum class Feature : uint8_t { baseline, avx2, avx512, avx512_bf16 };

/// Whether this CPU has it, and the environment variable WICK_CPU_ISA allows it.
bool supports(Feature feature);
/// The widest vectors that are supported: "baseline", "avx2" or "avx512".
std::string_view vector_isa();

// `flatten` inlines the body and all that it calls, which compiles them for the wrapper's instructions.
// The body is copied so that the compiler can keep what it captured in registers.
template <class Body>
[[gnu::flatten, gnu::noinline]] void run_baseline(Body body) {
  body();
}

#ifdef __x86_64__
template <class Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(Body body) {
  body();
}

template <class Body>
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512vl,avx512bw,avx512dq")]] void run_avx512(Body body) {
  body();
}
#endif

/// Runs `body()` compiled for vector_isa(). Keep it to plain loops, and capture by value what they read.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (supports(Feature::avx512)) return run_avx512(body);
  if (supports(Feature::avx2)) return run_avx2(body);
#endif
  run_baseline(body);
}

/// parallel_for with a vectorized body.
template <class Body>
void parallel_vectorized(int64_t count, int64_t cost, const Body& body) {
  parallel_for(count, cost, [&](int64_t begin, int64_t end) { vectorized([=] { body(begin, end); }); });
}

}  // namespace wick::cpu
