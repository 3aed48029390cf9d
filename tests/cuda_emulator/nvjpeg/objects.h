// What stands behind nvJPEG's handles, and how its calls fail.
#pragma once

#include <nvjpeg.h>

#include <optional>
#include <string_view>

#include "tests/cuda_emulator/runtime/queue.h"
#include "tests/cuda_emulator/state.h"

namespace emulator::nvjpeg {

/// A program takes most statuses for a refused file and goes on, so misuse is also a sticky error.
template <class Body>
nvjpegStatus_t call(const char* function, const Body& body) {
  const std::lock_guard lock(state().mutex);
  try {
    check_injected(function, NVJPEG_STATUS_INTERNAL_ERROR);
    body();
    return NVJPEG_STATUS_SUCCESS;
  } catch (const Refusal<nvjpegStatus_t>& refusal) {
    set_last_message(function, refusal.reason);
    return refusal.status;
  } catch (const Refusal<cudaError_t>& misuse) {
    raise_fault(cudaErrorIllegalAddress, fmt::format("{}: {}", function, misuse.reason));
    return NVJPEG_STATUS_INVALID_PARAMETER;
  }
}

/// Memory from one of the program's allocators, which run without the emulator's lock.
struct Block {
  explicit Block(const nvjpegDevAllocatorV2_t* allocator);
  explicit Block(const nvjpegPinnedAllocatorV2_t* allocator);

  /// If it must grow, it loses its content.
  void reserve(size_t bytes, cudaStream_t stream);
  void release(cudaStream_t stream);

  tDevMallocV2 malloc = nullptr;
  tDevFreeV2 free = nullptr;
  void* context = nullptr;
  int owner = pinned_host;
  char* data = nullptr;
  size_t size = 0;
};

/// The allocation that holds all these bytes, which must be `owner`'s.
std::shared_ptr<Allocation> memory_at(const void* data, size_t bytes, int owner, std::string_view name);

struct Library {
  int device;
  bool interpolates;
  /// Written as soon as it is allocated.
  Block constants;
  /// A model for the blocks that are freed while work on them is queued.
  Block pinned;
};

/// What all other objects have.
struct Part {
  void check_idle(std::string_view name) const {
    if (last_use && !last_use->done) refuse(cudaErrorInvalidValue, "queued work still uses {}", name);
  }

  std::shared_ptr<Library> library;
  std::shared_ptr<Step> last_use{};
};

struct Parameters : Part {
  nvjpegOutputFormat_t format = NVJPEG_OUTPUT_UNCHANGED;
};

struct Buffer : Part {
  Block block;
};

struct Frame {
  size_t height = 0;
  size_t width = 0;
  int components = 0;
  bool is_progressive = false;

  size_t bytes() const { return height * width * 3; }
};

struct Parsed : Part {
  /// The program's own bytes.
  std::string_view file{};
  std::optional<Frame> frame{};
};

struct DecoderState : Part {
  enum class Phase : uint8_t { none, host, transfer };

  std::shared_ptr<Part> decoder;
  std::shared_ptr<Buffer> pinned{};
  std::shared_ptr<Buffer> on_device{};
  /// The last one that succeeded, and what it worked on.
  Phase phase = Phase::none;
  std::shared_ptr<Parsed> parsed{};
  cudaStream_t stream = nullptr;
};

struct Objects {
  Handles<nvjpegHandle_t, Library> libraries;
  Handles<nvjpegJpegDecoder_t, Part> decoders;
  Handles<nvjpegDecodeParams_t, Parameters> parameters;
  Handles<nvjpegBufferPinned_t, Buffer> pinned_buffers;
  Handles<nvjpegBufferDevice_t, Buffer> device_buffers;
  Handles<nvjpegJpegStream_t, Parsed> streams;
  Handles<nvjpegJpegState_t, DecoderState> states;
};

inline Objects& objects() { return global<Objects>(); }

/// Refuses if another device is current.
std::shared_ptr<Library> find_library(nvjpegHandle_t handle);

}  // namespace emulator::nvjpeg
