#include "wick/tensor/cpu/parallel.h"

#include <omp.h>

#include <exception>
#include <utility>

#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/cgroup.h"
#include "wick/tensor/cpu/contention.h"
#include "wick/tensor/cpu/simulated_cores.h"

namespace wick {
namespace {

constexpr int most_threads = 4096;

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
  if (const int cores = cpu::simulated_cores(); cores > 0) return cores;
  follow_quota();
  return omp_get_max_threads();
}

void set_num_threads(int count) {
  if (count < 1 || count > most_threads)
    fail("set_num_threads", "got {}, but expects 1 to {}", count, most_threads);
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
  if (setting.empty() || setting == "amx" || setting == "avx512") return Feature::avx512_bf16;
  if (setting == "avx2") return Feature::avx2;
  if (setting == "baseline") return Feature::baseline;
  fail("WICK_CPU_ISA", "got \"{}\", but expects baseline, avx2, avx512 or amx", setting);
}

void simulate_loop(int64_t count, int64_t parts, void (*call)(const void*, int64_t, int64_t),
                   const void* body) {
  thread_local bool is_in_loop = false;
  if (std::exchange(is_in_loop, true)) return call(body, 0, count);
  struct Leave {
    ~Leave() { is_in_loop = false; }
  } const leave;
  const trace::Span span("parallel loop");
  trace::Span::describe(fmt::format("{} in {}", count, parts));
  for (int64_t part = 0; part < parts; ++part) call(body, count * part / parts, count * (part + 1) / parts);
}

}  // namespace

bool supports(Feature feature) {
  static const Feature best = std::min(best_feature(), best_allowed());
  return feature <= best;
}

int simulated_cores() {
  static const int cores = [] {
    const std::string setting = io::environment("WICK_SIMULATED_CORES");
    const int count = parse_number<int>(setting).value_or(0);
    if (!setting.empty() && (count < 1 || count > most_threads))
      fail("WICK_SIMULATED_CORES", "got \"{}\", but expects 1 to {}", setting, most_threads);
    return count;
  }();
  return cores;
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
  if (simulated_cores() > 0) return simulate_loop(count, parts, call, body);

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
