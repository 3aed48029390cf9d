#include "wick/tensor/device.h"

#include <ostream>

#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/gpu.h"

namespace wick {

Device Device::cuda(int index) {
  if (index < 0) fail("device", "got the GPU number {}, but expects 0 or more", index);
  Device device;
  device.index_ = index;
  return device;
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << to_string(device); }

bool is_available(Device device) { return device.is_cpu() || device.index() < cuda::device_count(); }

void require_available(Device device) {
  if (is_available(device)) return;
  const int count = cuda::device_count();
  fail("device", "{} was asked for, but {}", device,
       count == 0 ? cuda::why_no_devices() : fmt::format("the last GPU is cuda:{}", count - 1));
}

void synchronize(Device device) {
  require_available(device);
  if (device.is_cuda()) cuda::synchronize_device(device);
}

cuda::Settings& cuda::settings() {
  static Settings current;
  return current;
}

}  // namespace wick
