#include "wick/tensor/cpu/parallel.h"

#include <omp.h>

#include <exception>

#include "wick/base/text.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/cgroup.h"
#include "wick/tensor/cpu/contention.h"

namespace wick {
namespace {

/// OpenMP's default ignores a container's quota, and each thread has a setting of its own.
void follow_quota() {
  thread_local bool is_done = false;
  if (is_done || omp_in_parallel() != 0) return;
  is_done = true;
  if (io::environment("OMP_NUM_THREADS").empty() && omp_get_max_threads() == omp_get_num_procs())
    omp_set_num_threads(cpu::usable_cores());
}

}  // namespace

int get_num_threads() {
  follow_quota();
  return omp_get_max_threads();
}

void set_num_threads(int count) {
  constexpr int most = 4096;
  if (count < 1 || count > most) fail("set_num_threads", "got {}, but expects 1 to {}", count, most);
  // The quota is applied first, so that it cannot later replace this choice.
  follow_quota();
  omp_set_num_threads(count);
}

namespace cpu {
namespace {

Feature best_feature() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Feature::baseline;
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
    return Feature::avx2;
  return __builtin_cpu_supports("avx512bf16") ? Feature::avx512_bf16 : Feature::avx512;
#else
  return Feature::baseline;
#endif
}

Feature best_allowed() {
  const std::string setting = io::environment("WICK_CPU_ISA");
  if (setting.empty() || setting == "avx512") return Feature::avx512_bf16;
  if (setting == "avx2") return Feature::avx2;
  if (setting == "baseline") return Feature::baseline;
  fail("WICK_CPU_ISA", "got \"{}\", but expects baseline, avx2 or avx512", setting);
}

}  // namespace

bool supports(Feature feature) {
  static const Feature best = std::min(best_feature(), best_allowed());
  return feature <= best;
}

std::string_view vector_isa() {
  return supports(Feature::avx512) ? "avx512" : supports(Feature::avx2) ? "avx2" : "baseline";
}

void parallel_for_erased(int64_t count, int64_t cost, void (*call)(const void*, int64_t, int64_t),
                         const void* body) {
  if (count <= 0) return;
  const int64_t items_worth_a_thread = ceil_div(parallel_threshold, std::max<int64_t>(cost, 1));
  const int64_t parts = std::min<int64_t>(get_num_threads(), count / items_worth_a_thread);
  if (parts <= 1 || omp_in_parallel() != 0) return call(body, 0, count);

  adapt_to_contention();
  std::exception_ptr error;
  int64_t failed_part = parts;
  // The team keeps its full size, since libgomp ends and restarts threads whenever the size changes.
#pragma omp parallel for schedule(static, 1)
  for (int64_t part = 0; part < parts; ++part) {
    try {
      call(body, count * part / parts, count * (part + 1) / parts);
    } catch (...) {
#pragma omp critical(wick_parallel_error)
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace cpu
}  // namespace wick
