// The memory behind tensors.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "wick/tensor/device.h"

namespace wick {

struct Deferral;

/// A buffer, shared by a tensor and its views.
struct Storage {
  Storage(Device device, int64_t bytes);
  /// Wraps a user's buffer.
  Storage(Device device, void* data, std::function<void(void*)> deleter);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device;
  std::byte* data;
  bool is_external = false;
  std::function<void(void*)> deleter;
  /// Counts changes in place, so that autograd notices when a tensor that it saved was changed.
  std::atomic<uint64_t> version = 0;
  /// How often an address in a GPU's buffer has been taken, for reading or for writing.
  std::atomic<uint64_t> accesses = 0;
  /// Whether the program has had an address in the buffer, through which it can write at any time.
  std::atomic<bool> is_exposed = false;
  /// Whether Autocast has asked for it in bfloat16 since an optimiser last updated it.
  std::atomic<bool> was_rounded = false;
  /// Later buffers have larger numbers.
  uint64_t serial;
  /// Set if the buffer is made only when its address is first taken (see deferred.h).
  std::shared_ptr<Deferral> deferral;
};

/// While one lives, it keeps alive each GPU buffer that is older than itself and whose address this thread
/// takes.
class StorageLog {
 public:
  StorageLog();
  ~StorageLog();
  StorageLog(const StorageLog&) = delete;
  StorageLog& operator=(const StorageLog&) = delete;

  /// Whether this thread has one. They do not nest.
  static bool is_active();
  static void note(const std::shared_ptr<Storage>& storage);

 private:
  uint64_t first_new_serial_;
  std::vector<std::shared_ptr<Storage>> kept_;
};

}  // namespace wick
