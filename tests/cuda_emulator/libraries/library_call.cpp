#include "tests/cuda_emulator/libraries/library_call.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/state.h"

namespace emulator {
namespace {

/// Both ends only: filling all of a large workspace would take longer than most calls.
void scribble(Range workspace) {
  const size_t bytes = std::min<size_t>(workspace.size(), size_t{256} * 1024);
  if (bytes == 0) return;
  std::memset(workspace.begin, nan_byte, bytes);
  std::memset(workspace.end - bytes, nan_byte, bytes);
}

/// Whether one lies in the gaps of the other, as the gradients of a packed projection do. They are then one
/// view with a further dimension, in which each stride must pass all that the shorter ones reach.
bool are_interleaved(const View& a, const View& b) {
  if (a.element != b.element || a.sizes != b.sizes || a.strides != b.strides || a.count() == 1) return false;
  std::vector<std::pair<int64_t, int64_t>> dimensions{{std::abs(a.data - b.data) / size_of(a.element), 2}};
  for (size_t d = 0; d < a.sizes.size(); ++d) dimensions.emplace_back(a.strides[d], a.sizes[d]);
  std::ranges::sort(dimensions);
  int64_t reach = 0;
  return std::ranges::all_of(dimensions, [&](const auto& dimension) {
    const auto [stride, size] = dimension;
    return size == 1 || stride > std::exchange(reach, reach + (size - 1) * stride);
  });
}

}  // namespace

LibraryCall::LibraryCall(const char* function, int handle_device, cudaStream_t stream) : work_{function} {
  check_no_fault();
  if (handle_device != current_device()) {
    refuse(cudaErrorInvalidValue, "the handle is for device {}, but the current device is {}", handle_device,
           current_device());
  }
  stream_ = find_launch_stream(stream);
}

void LibraryCall::reads(const char* name, const View& view, int64_t alignment) {
  add(name, view, view.span(), std::max(alignment, size_of(view.element)), false);
  sizes_.push_back(view.span());
}

void LibraryCall::writes(const char* name, const View& view, int64_t alignment) {
  if (!view.distinct()) refuse(cudaErrorInvalidValue, "the strides of {} make its elements overlap", name);
  add(name, view, view.span(), std::max(alignment, size_of(view.element)), true);
  sizes_.push_back(view.span());
}

void LibraryCall::scribbles_on(void* workspace, int64_t bytes, int64_t alignment) {
  if (bytes == 0) return;
  add("the workspace", View().at(workspace), bytes, alignment, true);
  workspace_ = operands_.back().range;
}

void LibraryCall::add(const char* name, const View& view, int64_t bytes, int64_t alignment, bool written) {
  char* const data = view.data;
  const auto allocation = find_allocation(data);
  if (!allocation)
    refuse(cudaErrorInvalidValue, "{} is {}", name, data == nullptr ? "null" : "pageable host memory");
  if (allocation->freed || allocation->owner != current_device() || data < allocation->data.begin ||
      bytes > allocation->data.end - data) {
    refuse(cudaErrorInvalidValue, "{} needs {} bytes on device {}, but starts {}", name, bytes,
           current_device(), allocation->locate(data));
  }
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    refuse(cudaErrorInvalidValue, "{} is not aligned to {} bytes", name, alignment);
  }
  const Range range{data, data + bytes};
  for (const Operand& other : operands_) {
    if ((written || other.written) && range.overlaps(other.range) && !are_interleaved(view, other.view)) {
      refuse(cudaErrorInvalidValue, "{} overlaps {}", name, other.name);
    }
  }
  operands_.push_back({name, range, written, view});
  work_.memory.push_back(allocation);
}

void LibraryCall::submit(int64_t effort, std::function<void()> run) {
  work_.effort = effort;
  // A library picks its kernel by the size of the problem.
  work_.cluster = 1 + std::bit_width(static_cast<uint64_t>(effort)) % 2;
  work_.run = [workspace = workspace_, run = std::move(run)] {
    scribble(workspace);
    run();
  };
  log_event("library", work_.name, sizes_);
  emulator::submit(stream_, std::move(work_));
  ++state().counters.library_calls;
}

}  // namespace emulator
