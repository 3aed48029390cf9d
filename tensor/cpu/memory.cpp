// Host memory for the caching allocator.
#include <sys/mman.h>

#include <unordered_map>

#include "wick/tensor/allocator.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace {

/// Whole segments are mapped, so that releasing one really returns it. They ask for huge pages, which cut
/// page faults and TLB misses. Without the cache, blocks come from the heap, where memory checkers look.
class HostMemory final : public MemorySource {
 public:
  std::byte* acquire(int64_t bytes) override {
    constexpr int64_t unit = CachingAllocator::segment_unit;
    void* data = nullptr;
    if (bytes % unit != 0) {
      return posix_memalign(&data, CachingAllocator::alignment, bytes) == 0 ? static_cast<std::byte*>(data)
                                                                            : nullptr;
    }
    // One unit more than asked for leaves room to start on a huge page's boundary.
    size_t room = bytes + unit;
    data = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    const Mapping mapping{data, room};
    std::align(unit, bytes, data, room);
    madvise(data, bytes, MADV_HUGEPAGE);
    mappings_.emplace(data, mapping);
    return static_cast<std::byte*>(data);
  }

  void release(std::byte* segment) override {
    const auto found = mappings_.find(segment);
    if (found == mappings_.end()) return std::free(segment);
    munmap(found->second.start, found->second.length);
    mappings_.erase(found);
  }

  bool is_lazy() const override { return true; }

  void discard(std::byte* data, int64_t bytes) override {
    constexpr size_t unit = CachingAllocator::segment_unit;
    void* start = data;
    size_t room = bytes;
    if (std::align(unit, unit, start, room) != nullptr) madvise(start, room / unit * unit, MADV_DONTNEED);
  }

 private:
  struct Mapping {
    void* start;
    size_t length;
  };
  std::unordered_map<void*, Mapping> mappings_;
};

struct CpuMemory final : MemoryKernels {
  std::byte* allocate(Device device, int64_t bytes) const override { return cache(device).allocate(bytes); }

  void free(Device device, std::byte* data) const override { cache(device).free(data); }

  CachingAllocator& cache(Device /*device*/) const override {
    // It is never destroyed, since tensors in static storage may outlive any static allocator.
    static auto* const instance = new CachingAllocator("cpu", std::make_unique<HostMemory>());
    return *instance;
  }
};

}  // namespace

const MemoryKernels& MemoryKernels::cpu() { return instance<CpuMemory>; }

}  // namespace wick
