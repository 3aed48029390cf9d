// What stands in for the CUDA back end in a build without it. No Stream can be made, so nothing reaches the
// members that need one.
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

[[noreturn]] void refuse() { fail("cuda", "a GPU is needed, but {}", why_no_devices()); }

}  // namespace

int device_count() { return 0; }
std::string why_no_devices() { return "Wick was built without CUDA"; }

std::string describe_card(Device /*device*/) { refuse(); }
int64_t total_memory(Device /*device*/) { refuse(); }
bool has_bfloat16(Device /*device*/) { refuse(); }
void synchronize_device(Device /*device*/) { refuse(); }
GraphRunner graph_runner(Device /*device*/) { refuse(); }
bool is_recording_graph() { return false; }
void between_graphs(const std::function<void()>& action) { action(); }
void queue_side_by_side(Device /*device*/, const std::function<void()>& /*first*/,
                        const std::function<void()>& /*second*/) {
  refuse();
}

Stream::Stream(Device device) : Stream(device, 0) { refuse(); }
Stream Stream::current(Device /*device*/) { refuse(); }
void Stream::wait_stream(const Stream& /*other*/) const { refuse(); }
void Stream::synchronize() const { refuse(); }
void Stream::record_use(const Tensor& /*tensor*/) const { refuse(); }
void* Stream::handle() const { refuse(); }

StreamGuard::StreamGuard(const Stream& stream) : previous_(stream) {}
StreamGuard::~StreamGuard() = default;

Event::Event(const Stream& /*stream*/) { refuse(); }
bool Event::query() const { refuse(); }
void Event::synchronize() const { refuse(); }
double Event::elapsed_time(const Event& /*end*/) const { refuse(); }

Tensor empty_pinned(const Shape& /*shape*/, DType /*dtype*/) { refuse(); }
void copy_async(const Tensor& /*target*/, const Tensor& /*source*/) { refuse(); }

}  // namespace wick::cuda
