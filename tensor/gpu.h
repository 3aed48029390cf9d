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

void synchronize_device(Device device);

/// Records, without running it, the work that `body` queues on `device`. The result queues it on the current
/// stream, and owns the memory that was allocated meanwhile.
std::function<void()> record_graph(Device device, const std::function<void()>& body);
/// Whether this thread is inside record_graph(), where it cannot read a value from the GPU.
bool is_recording_graph();

}  // namespace wick::cuda
