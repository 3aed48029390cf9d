// What a test can ask of the CUDA emulator: schedules, counters and injected failures. See README.md.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

namespace emulator {

/// The order of a block's threads and of a grid's blocks.
enum class ThreadOrder : uint8_t { forward, reverse, seeded };

/// When queued work runs.
enum class StreamOrder : uint8_t {
  late,    ///< Only when the host waits for it, and only what that wait depends on.
  early,   ///< As soon as it is queued.
  seeded,  ///< At random moments, in a random order that streams and events allow.
};

/// Each field starts from an environment variable: CUDA_EMULATOR_ and its name in capitals.
struct Settings {
  ThreadOrder threads = ThreadOrder::forward;
  StreamOrder streams = StreamOrder::late;
  uint64_t seed = 0;
  bool driver = true;
  int devices = 2;
  int multiprocessors = 132;
  int64_t capacity = 85'017'493'504;  ///< Bytes of memory on each device.
  bool matmul_heuristic = true;       ///< Whether cuBLASLt's heuristic offers an algorithm.
  bool plan_only = false;             ///< Check work as it is queued, but neither run it nor fill memory.
  int nccl_polls = 2;  ///< How often a non-blocking NCCL call is polled before it queues its work.
};

Settings settings();
/// Also restarts the seeded orders.
void configure(const Settings& settings);

/// Work is counted when it is queued or captured, so a replay adds one graph launch and nothing else.
struct Counters {
  int64_t kernel_launches = 0;
  int64_t library_calls = 0;         ///< cuDNN, cuBLASLt and NCCL calls that queue work.
  int64_t convolutions_planned = 0;  ///< Operation graphs that cuDNN has accepted.
  int64_t graph_launches = 0;
  int64_t graph_instantiations = 0;
  int64_t work_outside_graphs = 0;  ///< Kernels, copies and library calls that went straight to a stream.
  int64_t device_allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t host_synchronisations = 0;  ///< Calls that wait: synchronises, frees, copies to pageable memory.
  int64_t waits_for_peers = 0;        ///< Times that one of those had to wait for another process.
  int64_t pageable_copies = 0;        ///< Copies from or to pageable memory, for which a driver may wait.
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  int64_t bytes_between_devices = 0;
  int64_t bytes_within_device = 0;
};

Counters counters();
void reset_counters();

/// The devices on which the process has made a context: by selecting one, or by a call on a thread whose
/// device it is. Nothing resets them.
std::set<int> contexts();

/// Makes the `nth` call of `function` from now on fail, once, without doing anything. A `status` of 0 stands
/// for out of memory in the two allocation calls, and elsewhere for the library's unknown or internal error.
void fail_call(const std::string& function, int64_t nth = 1, int status = 0);

/// Makes the next call of `function` run `action` first, on its own thread, while other threads may call in.
void before_call(const std::string& function, std::function<void()> action);

/// Why this thread's latest failed call failed. cuBLASLt has no call of its own that tells.
std::string last_message();

/// Finishes the queued work, clears a sticky error and the counters, and returns the settings and injected
/// failures to the environment's. Memory, streams and handles stay valid.
void reset();

/// Applies settings until the end of a scope, then calls reset().
class Scope {
 public:
  explicit Scope(const Settings& wanted = settings()) { configure(wanted); }
  ~Scope() { reset(); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
};

}  // namespace emulator
