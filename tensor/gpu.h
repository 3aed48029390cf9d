// What the rest of Wick asks of the GPU beyond kernels. cuda/ defines it, or else no_cuda.cpp.
#pragma once

#include <functional>
#include <string>

#include "wick/tensor/device.h"

namespace wick::cuda {

/// Ends the sentence "a GPU is needed, but", when device_count() is 0.
std::string why_no_devices();

/// The card's name, architecture and memory, and CUDA's version.
std::string describe_card(Device device);

int64_t total_memory(Device device);
/// Whether the card has tensor cores for it.
bool has_bfloat16(Device device);
void synchronize_device(Device device);

/// Calls `body`, records the work that it queues, and launches that as one graph on the current stream. If
/// `body` throws, the work before the error is launched if it can be. Repeated work of one form costs least.
using GraphRunner = std::function<void(const std::function<void()>& body)>;
GraphRunner graph_runner(Device device);
/// Whether this thread is inside such a `body`, where it cannot read a value from the GPU.
bool is_recording_graph();
/// Call this only inside such a `body`. The two must not depend on each other, as their work may overlap.
void queue_side_by_side(Device device, const std::function<void()>& first,
                        const std::function<void()>& second);
/// Calls `action`, whose work is never recorded. Inside such a `body`, the work so far is launched first, and
/// `action` follows it on that stream. The work after it makes another graph.
void between_graphs(const std::function<void()>& action);

}  // namespace wick::cuda
