#include "wick/tensor/allocator.h"

#include <algorithm>

#include "wick/base/text.h"
#include "wick/tensor/check.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size)
#define ASAN_UNPOISON_MEMORY_REGION(data, size)
#endif

namespace wick {
namespace {

constexpr int64_t largest_small_block = int64_t{1} << 20;
constexpr int64_t tolerated_surplus = int64_t{32} << 20;
constexpr int64_t largest_request = int64_t{1} << 58;
/// Blocks merge only within a segment, so a lazy segment has room for this many blocks like its first.
constexpr int64_t blocks_in_a_shared_segment = 8;

int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

bool caching_is_wanted() { return io::environment("WICK_NO_CACHE") != "1"; }

CachingAllocator::CachingAllocator(std::string name, std::unique_ptr<MemorySource> source, bool caches)
    : name_(std::move(name)), source_(std::move(source)), caches_(caches) {}

CachingAllocator::~CachingAllocator() { release_free_segments(); }

std::byte* CachingAllocator::allocate(int64_t bytes, Pool pool) {
  if (bytes == 0) return nullptr;
  const int64_t capped = std::min(bytes, largest_request);
  const int64_t size = caches_ ? round_up(capped, alignment) : capped;
  const bool is_small = size <= largest_small_block;

  const std::lock_guard lock(mutex_);
  FreeList& candidates = free_lists_[{pool, is_small}];
  auto fit = candidates.lower_bound({size, nullptr});
  if (shares_segments(size)) {
    // This takes the first fit. The best fit would often be a segment's end, whose pages are untouched.
    fit = std::ranges::min_element(fit, candidates.end(), {}, [&](const FreeList::value_type& entry) {
      return std::pair(blocks_.at(entry.second).segment_number, entry.second);
    });
  }
  // Without the cache sizes are not rounded, so splitting a block that a capture has kept would misalign.
  const bool fits = fit != candidates.end() && (caches_ || fit->first == size);
  const auto found = fits ? blocks_.find(fit->second) : add_segment(size, candidates);
  auto& [data, block] = *found;
  candidates.erase({block.size, data});
  if (block.size > size) {
    blocks_.emplace(data + size, Block{block.size - size, block.segment, block.segment_number, &candidates});
    candidates.emplace(block.size - size, data + size);
    block.size = size;
  }
  block.is_free = false;
  stats_.allocated += size;
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  return data;
}

void CachingAllocator::free(std::byte* data) {
  if (data == nullptr) return;
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(data);
  Block& block = found->second;
  ASAN_POISON_MEMORY_REGION(data, block.size);
  stats_.allocated -= block.size;
  block.is_free = true;
  block.list->emplace(block.size, data);
  absorb_next_if_free(found);
  if (data != block.segment) absorb_next_if_free(std::prev(found));
  if (!caches_) release_free_segments();
}

bool CachingAllocator::shares_segments(int64_t size) const {
  return caches_ && size > largest_small_block && source_->is_lazy();
}

CachingAllocator::Blocks::iterator CachingAllocator::add_segment(int64_t size, FreeList& list) {
  // Requests that keep growing would otherwise leave a trail of segments that are each too short.
  if (stats_.reserved > 2 * stats_.peak_allocated + tolerated_surplus) release_free_segments();

  const int64_t needed = caches_ ? round_up(size, segment_unit) : size;
  int64_t segment_size =
      shares_segments(size) ? std::max(blocks_in_a_shared_segment * needed, stats_.reserved) : needed;
  std::byte* segment = source_->acquire(segment_size);
  if (segment == nullptr) {
    segment_size = needed;
    release_free_segments();
    segment = source_->acquire(segment_size);
  }
  if (segment == nullptr) {
    throw OutOfMemoryError(error_message(
        "allocate",
        fmt::format(
            "{} is out of memory: {:.1f} MiB were asked for, with {:.1f} MiB in tensors and {:.1f} MiB held",
            name_, mebibytes(size), mebibytes(stats_.allocated), mebibytes(stats_.reserved))));
  }
  ASAN_POISON_MEMORY_REGION(segment, segment_size);
  ++stats_.system_allocations;
  stats_.reserved += segment_size;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  list.emplace(segment_size, segment);
  return blocks_.emplace(segment, Block{segment_size, segment, stats_.system_allocations, &list}).first;
}

void CachingAllocator::absorb_next_if_free(Blocks::iterator block) {
  const auto next = std::next(block);
  Block& first = block->second;
  if (!first.is_free || next == blocks_.end()) return;
  if (!next->second.is_free || next->second.segment != first.segment) return;
  FreeList& list = *first.list;
  list.erase({first.size, block->first});
  list.erase({next->second.size, next->first});
  first.size += next->second.size;
  list.emplace(first.size, block->first);
  blocks_.erase(next);
}

void CachingAllocator::release_free_segments() {
  if (pauses_ > 0) return;
  for (auto& [kind, list] : free_lists_) {
    std::erase_if(list, [&](const FreeList::value_type& entry) {
      const auto [size, data] = entry;
      const auto block = blocks_.find(data);
      const auto next = std::next(block);
      if (data != block->second.segment || (next != blocks_.end() && next->second.segment == data))
        return false;
      ASAN_UNPOISON_MEMORY_REGION(data, size);
      source_->release(data);
      stats_.reserved -= size;
      blocks_.erase(block);
      return true;
    });
  }
}

void CachingAllocator::pause_releases(bool paused) {
  const std::lock_guard lock(mutex_);
  pauses_ += paused ? 1 : -1;
}

MemoryStats CachingAllocator::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peaks() {
  const std::lock_guard lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

void CachingAllocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  release_free_segments();
  for (const auto& [data, block] : blocks_) {
    if (block.is_free) source_->discard(data, block.size);
  }
}

}  // namespace wick
