// Streams and events.
#include "wick/tensor/cuda/stream.h"

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda/collective_hooks.h"
#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/memory.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

constexpr int side_streams = 32;
/// Number 0 is a device's usual stream, then come the side streams, then those for captures, collectives and
/// a graph's branches.
constexpr int capture_stream_number = side_streams + 1;
constexpr int collective_stream_number = side_streams + 2;
constexpr int branch_stream_number = side_streams + 3;
// The loaders' streams come last.
static_assert(branch_stream_number + 1 + loader_streams == streams_per_device);

/// Streams are made on first use and never destroyed, so that memory pools can go by their numbers.
struct DeviceStreams {
  std::array<std::once_flag, streams_per_device> made;
  std::array<std::atomic<cudaStream_t>, streams_per_device> handles{};
  std::atomic<unsigned> handed_out = 0;
};

Device checked(Device device) {
  if (!device.is_cuda()) fail("Stream", "got the device cpu, but a GPU is expected");
  require_available(device);
  return device;
}

DeviceStreams& streams_of(Device device) {
  static auto* const all = new std::vector<DeviceStreams>(device_count());
  return (*all)[device.index()];
}

int& current_number(Device device) {
  constexpr int most_devices = 64;
  thread_local std::array<int, most_devices> numbers{};
  return numbers.at(device.index());
}

cudaStream_t raw(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

cudaEvent_t raw(const std::shared_ptr<void>& event) { return static_cast<cudaEvent_t>(event.get()); }

std::atomic<bool> has_collectives = false;
std::atomic<bool> is_work_abandoned = false;

}  // namespace

/// Converts between a stream and its private number.
struct StreamTable {
  static Stream at(Device device, int number) { return {device, number}; }
  static int number(const Stream& stream) { return stream.number_; }
};

Stream capture_stream(Device device) { return StreamTable::at(checked(device), capture_stream_number); }

Stream collective_stream(Device device) {
  has_collectives = true;
  return StreamTable::at(checked(device), collective_stream_number);
}

void abandon_work() { is_work_abandoned = true; }

std::vector<Stream> forked_streams(Device device) {
  std::vector<Stream> forks;
  for (int number = 0; number < std::ssize(streams_of(device).handles); ++number) {
    cudaStream_t handle = streams_of(device).handles[number];
    if (handle == nullptr || number == capture_stream_number) continue;
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(handle, &status), "capture");
    if (status != cudaStreamCaptureStatusNone) forks.push_back(StreamTable::at(device, number));
  }
  return forks;
}

void poll(const Event& event) {
  using namespace std::chrono_literals;
  const auto end_of_spinning = std::chrono::steady_clock::now() + 1ms;
  while (!event.query()) {
    if (std::chrono::steady_clock::now() < end_of_spinning) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
}

void poll_until_done(const Stream& stream) {
  if (has_collectives) poll(Event(stream));
}

void poll_collectives(Device device) {
  if (streams_of(checked(device)).handles[collective_stream_number] != nullptr)
    poll_until_done(collective_stream(device));
}

Stream loader_stream(Device device, int index) {
  return StreamTable::at(checked(device), streams_per_device - loader_streams + index);
}

void queue_side_by_side(Device device, const std::function<void()>& first,
                        const std::function<void()>& second) {
  const Stream trunk = Stream::current(device);
  const Stream branch = StreamTable::at(device, branch_stream_number);
  branch.wait_stream(trunk);
  try {
    {
      const StreamGuard guard(branch);
      first();
    }
    second();
  } catch (...) {
    // The step may catch the error, and go on to use or free what the branch works on.
    trunk.wait_stream(branch);
    throw;
  }
  trunk.wait_stream(branch);
}

Pool current_pool(Device device) {
  // Graphs that are launched on one stream run in turn, so they can share their blocks.
  const std::optional<Stream>& launcher = launch_stream();
  return {launcher ? 1 + StreamTable::number(*launcher) : 0, current_number(device)};
}

Stream::Stream(Device device)
    : Stream(device, 1 + static_cast<int>(streams_of(checked(device)).handed_out++ % side_streams)) {}

Stream Stream::current(Device device) { return {device, current_number(checked(device))}; }

void* Stream::handle() const {
  DeviceStreams& streams = streams_of(device_);
  std::call_once(streams.made[number_], [&] {
    select(device_);
    // Even stream 0 is created, since CUDA's default stream cannot be captured and waits for all others.
    cudaStream_t stream = nullptr;
    // A worker waits for each photo, which must not queue behind the steps' kernels.
    const int priority = number_ >= streams_per_device - loader_streams ? -1 : 0;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "cudaStreamCreate");
    streams.handles[number_] = stream;
  });
  return streams.handles[number_].load();
}

void Stream::wait_stream(const Stream& other) const {
  if (other == *this) return;
  const Event event(other);
  select(device_);
  check(cudaStreamWaitEvent(raw(*this), raw(event.handle_)), "wait_stream");
}

void Stream::synchronize() const {
  refuse_in_capture("wait for the device");
  poll_until_done(*this);
  borrow_context();
  check(cudaStreamSynchronize(raw(*this)), "synchronize");
  check_faults();
}

StreamGuard::StreamGuard(const Stream& stream) : previous_(Stream::current(stream.device())) {
  current_number(stream.device()) = StreamTable::number(stream);
}

StreamGuard::~StreamGuard() { current_number(previous_.device()) = StreamTable::number(previous_); }

Event::Event(const Stream& stream) {
  select(stream.device());
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreate");
  handle_.reset(event, [](cudaEvent_t owned) {
    borrow_context();
    warn(cudaEventDestroy(owned), "cudaEventDestroy");
  });
  check(cudaEventRecord(event, raw(stream)), "cudaEventRecord");
}

bool Event::query() const {
  refuse_in_capture("ask how far the device is");
  borrow_context();
  const cudaError_t status = cudaEventQuery(raw(handle_));
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    if (is_work_abandoned) check_not_spoiled();
    return false;
  }
  check(status, "cudaEventQuery");
  check_not_spoiled();
  return true;
}

void Event::synchronize() const {
  refuse_in_capture("wait for the device");
  if (has_collectives) poll(*this);
  borrow_context();
  check(cudaEventSynchronize(raw(handle_)), "synchronize");
  check_faults();
}

double Event::elapsed_time(const Event& end) const {
  if (!query()) synchronize();
  if (!end.query()) end.synchronize();
  check_faults();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, raw(handle_), raw(end.handle_)), "elapsed_time");
  return milliseconds;
}

}  // namespace wick::cuda
