// What the back end needs of streams beyond their public interface.
#pragma once

#include <vector>

#include "wick/tensor/cuda.h"

namespace wick::cuda {

/// The streams that have joined the capture on `device`, without the one that began it.
std::vector<Stream> forked_streams(Device device);

/// Waits, and leaves the core to other threads meanwhile. It throws once the job has failed.
void poll(const Event& event);

// A call that blocks behind a collective cannot be ended when a peer fails, and may hold up the calls of
// other threads. So these come before each such call. They poll, and throw once the job has failed. In a
// process without collectives they return at once.

void poll_until_done(const Stream& stream);
/// This one comes before a call that waits for the whole device.
void poll_collectives(Device device);

inline constexpr int loader_streams = 32;
/// A stream for a loader's worker. Stream(device) never gives one out, so none can join a capture.
Stream loader_stream(Device device, int index);

}  // namespace wick::cuda
