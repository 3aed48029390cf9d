#include "wick/tensor/cpu/contention.h"

#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <fstream>
#include <system_error>
#include <thread>
#include <utility>

#include "wick/base/text.h"
#include "wick/tensor/cpu/cgroup.h"
#include "wick/tensor/device.h"

namespace wick::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Clock::duration between_checks = 50ms;
/// Spinning starts again once the team has not had to wait for this long.
constexpr Clock::duration pause = 500ms;

std::atomic<bool> is_paused = false;
std::atomic<Clock::time_point> pause_end;

bool user_has_chosen() {
  return std::ranges::any_of(std::array{"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"},
                             [](const char* name) { return !io::environment(name).empty(); });
}

/// OpenMP ends the process if it cannot start a thread, so stay far from any limit on them.
bool has_room_for(int threads) {
  constexpr int64_t margin = 16;
  rlimit processes{};
  getrlimit(RLIMIT_NPROC, &processes);
  static const int64_t most_in_group = read_cgroup_limits().threads.value_or(INT64_MAX);
  return std::cmp_less_equal(margin * threads, std::min<uint64_t>(processes.rlim_cur, most_in_group));
}

/// Whether this thread has waited for a core for over a fifth of the time that it wanted one, since it last
/// asked. Linux counts both in nanoseconds.
bool has_waited_for_a_core() {
  thread_local int64_t ran = 0;
  thread_local int64_t waited = 0;
  const int64_t ran_before = ran;
  const int64_t waited_before = waited;
  std::ifstream("/proc/thread-self/schedstat") >> ran >> waited;
  // A new thread often starts out on the core of the one that made it.
  return ran_before > 0 && waited - waited_before > std::max<int64_t>((ran - ran_before) / 4, 1'000'000);
}

bool team_has_waited() {
  bool has_waited = false;
#pragma omp parallel reduction(|| : has_waited)
  has_waited = has_waited_for_a_core();
  return has_waited;
}

/// OMP_WAIT_POLICY is read before main() and cannot be changed. But libgomp all but stops spinning while it
/// has more threads than there are cores (see GOMP_SPINCOUNT in its manual), and sleeping ones count. So this
/// starts a team that makes up the number. It does nothing, and ends with its first thread.
void pause_spinning() {
  pause_end = Clock::now() + pause;
  const int spare_threads = omp_get_num_procs() - get_num_threads() + 2;
  if (spare_threads < 2 || !has_room_for(spare_threads) || is_paused.exchange(true)) return;
  try {
    std::thread([spare_threads] {
#pragma omp parallel num_threads(spare_threads)
      while (omp_get_thread_num() == 0 && Clock::now() < pause_end.load())
        std::this_thread::sleep_until(pause_end.load());
      is_paused = false;
    }).detach();
  } catch (const std::system_error&) {
    is_paused = false;
  }
}

}  // namespace

void adapt_to_contention() {
  static const bool is_chosen = user_has_chosen();
  thread_local Clock::time_point next_check;
  if (is_chosen || omp_in_parallel() != 0 || get_num_threads() == 1 || Clock::now() < next_check) return;
  if (team_has_waited()) pause_spinning();
  next_check = Clock::now() + between_checks;
}

}  // namespace wick::cpu
