// The caching allocator: blocks are cut from large segments, and merge again when freed.
#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "wick/tensor/memory.h"

namespace wick {

/// Where an allocator gets its segments.
class MemorySource {
 public:
  MemorySource() = default;
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  virtual ~MemorySource() = default;

  /// A segment that is aligned to CachingAllocator::alignment, or null if the memory has run out.
  virtual std::byte* acquire(int64_t bytes) = 0;
  virtual void release(std::byte* segment) = 0;
  /// Whether the part of a segment that is never written costs nothing.
  virtual bool is_lazy() const { return false; }
  /// Gives the pages of these bytes back to the system where it can, so that they cost nothing again.
  virtual void discard(std::byte* /*data*/, int64_t /*bytes*/) {}
};

/// A freed block is reused only in its own pool, which needs no waiting, as a stream's work runs in order.
/// Graphs have their own pools, since a block that is freed during a recording is in use until the launch.
struct Pool {
  /// It is 0 outside graphs.
  int64_t graph = 0;
  int stream = 0;

  auto operator<=>(const Pool&) const = default;
};

/// False with the environment variable WICK_NO_CACHE=1, which lets memory checkers see each tensor's bounds.
bool caching_is_wanted();

/// Any thread may call it at any time.
class CachingAllocator {
 public:
  /// cuBLASLt assumes this alignment, which is also a multiple of every cache line and vector.
  static constexpr int64_t alignment = 256;
  /// Segments are multiples of this: one huge page.
  static constexpr int64_t segment_unit = int64_t{2} << 20;

  /// `name` says in errors whose memory this is. Unless it `caches`, each block is a segment of its own.
  CachingAllocator(std::string name, std::unique_ptr<MemorySource> source, bool caches = caching_is_wanted());
  ~CachingAllocator();
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  /// Returns null for 0 bytes. If the source runs out, this empties the cache and retries before it throws.
  std::byte* allocate(int64_t bytes, Pool pool = {});
  void free(std::byte* data);

  /// While more calls have paused than resumed, no segment goes back to the source: that would break a
  /// capture.
  void pause_releases(bool paused);

  MemoryStats stats();
  void reset_peaks();
  void empty_cache();

 private:
  using FreeList = std::set<std::pair<int64_t, std::byte*>>;
  struct Block {
    int64_t size;
    std::byte* segment;
    int64_t segment_number;
    FreeList* list;
    bool is_free = true;
  };
  using Blocks = std::map<std::byte*, Block>;

  /// Free blocks merge only within a segment, so large blocks share roomy segments where room is free.
  bool shares_segments(int64_t size) const;
  Blocks::iterator add_segment(int64_t size, FreeList& list);
  void absorb_next_if_free(Blocks::iterator block);
  void release_free_segments();

  std::string name_;
  std::unique_ptr<MemorySource> source_;
  bool caches_;
  std::mutex mutex_;
  Blocks blocks_;
  /// Each pool lists its small blocks apart, so that a small, long-lived one cannot pin a large segment.
  std::map<std::pair<Pool, bool>, FreeList> free_lists_;
  int pauses_ = 0;
  MemoryStats stats_;
};

}  // namespace wick
