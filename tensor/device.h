// Where a tensor lives, and the CPU's threads.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace wick {

/// The CPU, which is the default, or one GPU.
class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);

  constexpr bool is_cpu() const { return index_ < 0; }
  constexpr bool is_cuda() const { return index_ >= 0; }
  /// The GPU's number; -1 for the CPU.
  constexpr int index() const { return index_; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  int index_ = -1;
};

/// "cpu" or "cuda:N".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

/// Whether tensors can be made on `device`.
bool is_available(Device device);

/// Waits for all the work that was queued on `device`, and reports any error in it.
void synchronize(Device device);

/// Threads that CPU kernels use when called from this thread. The default is OpenMP's: one for each core.
int get_num_threads();
void set_num_threads(int count);

}  // namespace wick
