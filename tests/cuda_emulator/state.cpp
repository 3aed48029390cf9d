#include "tests/cuda_emulator/state.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <thread>

#include "tests/cuda_emulator/runtime/queue.h"

namespace emulator {
namespace {

/// A plain array, because static destructors make calls after thread-local objects are gone.
thread_local char latest_message[1024];

const char* variable(const char* name) { return std::getenv(fmt::format("CUDA_EMULATOR_{}", name).c_str()); }

int64_t parse_number(const char* name, std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0) {
    abort_with(fmt::format("CUDA_EMULATOR_{} needs a whole number, not '{}'", name, text));
  }
  return value;
}

template <class Number>
void read_number(const char* name, Number& value) {
  if (const char* text = variable(name)) value = static_cast<Number>(parse_number(name, text));
}

template <class Enum>
void read_choice(const char* name, std::initializer_list<std::string_view> words, Enum& value) {
  const char* text = variable(name);
  if (text == nullptr) return;
  std::string known;
  for (const std::string_view& word : words) {
    if (word == text) {
      value = static_cast<Enum>(&word - words.begin());
      return;
    }
    known += fmt::format(" {}", word);
  }
  abort_with(fmt::format("CUDA_EMULATOR_{} is '{}', but must be one of:{}", name, text, known));
}

}  // namespace

void State::read_environment() {
  settings = {};
  read_choice("THREADS", {"forward", "reverse", "seeded"}, settings.threads);
  read_choice("STREAMS", {"late", "early", "seeded"}, settings.streams);
  read_number("SEED", settings.seed);
  read_number("DRIVER", settings.driver);
  read_number("DEVICES", settings.devices);
  read_number("MULTIPROCESSORS", settings.multiprocessors);
  read_number("CAPACITY", settings.capacity);
  read_number("MATMUL_HEURISTIC", settings.matmul_heuristic);
  read_number("PLAN_ONLY", settings.plan_only);
  read_number("NCCL_POLLS", settings.nccl_polls);
  random = settings.seed;

  preludes.clear();
  injected.clear();
  if (const char* text = variable("FAIL")) {
    const std::string_view call = text;
    const size_t colon = call.find(':');
    const int64_t nth = colon == std::string_view::npos ? 1 : parse_number("FAIL", call.substr(colon + 1));
    injected[std::string(call.substr(0, colon))] = {.calls_left = nth};
  }
}

void abort_with(const std::string& message) {
  fmt::print(stderr, "CUDA emulator: {}\n", message);
  std::abort();
}

void let_others_in() {
  state().mutex.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(500));
  state().mutex.lock();
}

void enter_runtime(const char* function) {
  if (const auto prelude = state().preludes.extract(function)) {
    state().mutex.unlock();
    prelude.mapped()();
    state().mutex.lock();
  }
  while (state().blocked_calls > 0) let_others_in();
}

uint64_t random_below(uint64_t bound) {
  // A linear congruential step, scaled so that its good high bits decide.
  uint64_t& random = state().random;
  random = random * 6364136223846793005U + 1442695040888963407U;
  return static_cast<uint64_t>(static_cast<__uint128_t>(random) * bound >> 64U);
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

void check_device(int device) {
  const int count = state().settings.devices;
  if (device < 0 || device >= count) refuse(cudaErrorInvalidDevice, "no device {} among {}", device, count);
}

void raise_fault(cudaError_t status, const std::string& reason) {
  if (!faulted()) state().fault = {status, reason};
}

void check_driver() {
  if (!state().settings.driver) refuse(cudaErrorInsufficientDriver, "there is no driver");
  if (state().settings.devices == 0) refuse(cudaErrorNoDevice, "there is no device");
}

void check_no_fault() {
  if (faulted()) refuse(state().fault.status, "{}", state().fault.reason);
}

void set_last_message(const char* function, const std::string& reason) {
  std::snprintf(latest_message, sizeof latest_message, "%s: %s", function, reason.c_str());
}

std::string last_message() { return latest_message; }

Settings settings() {
  const std::lock_guard lock(state().mutex);
  return state().settings;
}

void configure(const Settings& settings) {
  const std::lock_guard lock(state().mutex);
  state().settings = settings;
  state().random = settings.seed;
}

Counters counters() {
  const std::lock_guard lock(state().mutex);
  return state().counters;
}

void reset_counters() {
  const std::lock_guard lock(state().mutex);
  state().counters = {};
}

std::set<int> contexts() {
  const std::lock_guard lock(state().mutex);
  return state().contexts;
}

void fail_call(const std::string& function, int64_t nth, int status) {
  const std::lock_guard lock(state().mutex);
  state().injected[function] = {nth, status};
}

void before_call(const std::string& function, std::function<void()> action) {
  const std::lock_guard lock(state().mutex);
  state().preludes[function] = std::move(action);
}

void reset() {
  {
    const std::lock_guard lock(state().mutex);
    const bool was_faulted = faulted();
    finish_device(every_device);
    // No call has reported this fault, so clearing it would hide it.
    if (faulted() && !was_faulted) abort_with(state().fault.reason);
    state().fault = {cudaSuccess, ""};
    state().counters = {};
    state().read_environment();
  }
  cudaGetLastError();
}

}  // namespace emulator
