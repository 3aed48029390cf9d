// What work that depends on other processes needs from streams and the host's waits.
#pragma once

#include <exception>

#include "wick/tensor/cuda.h"

namespace wick::cuda {

/// Stream(device) never hands it out, so nothing else queues behind a collective that waits for a peer.
Stream collective_stream(Device device);

/// Call it before work is cut short, as that leaves wrong values behind. From then on, whatever waits for a
/// GPU throws `error`, as it would after one of CUDA's sticky errors.
void spoil_results(std::exception_ptr error);
void check_not_spoiled();
/// After spoil_results(), ends the waits for work that is still queued. NCCL may fail to end its kernels.
void abandon_work();

}  // namespace wick::cuda
