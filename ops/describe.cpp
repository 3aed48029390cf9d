#include "wick/ops/describe.h"

#include "wick/ops/cpu/library.h"
#include "wick/ops/cpu/onednn.h"
#include "wick/ops/gpu_libraries.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/gpu.h"

namespace wick {

std::string describe(Device device) {
  require_available(device);
  if (device.is_cuda())
    return fmt::format("{} ({}, {})", device, cuda::describe_card(device), cuda::describe_libraries());
  const int threads = get_num_threads();
  return fmt::format("cpu ({} thread{}, {}, {}{})", threads, threads == 1 ? "" : "s", cpu::vector_isa(),
                     cpu::float32_library(), cpu::onednn::uses_amx() ? " with AMX" : "");
}

}  // namespace wick
