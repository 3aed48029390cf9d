// Running part of a test as several real processes:
//
//   TEST(World, Sums) {
//     on_ranks(3, [](dist::World& world) { EXPECT_EQ(world.size(), 3); });
//   }
//
// Each rank is the test program started again for this one test. It runs the test from the top, passes over
// earlier launches, and exits after its own. So keep what comes before a launch cheap and free of ASSERTs on
// earlier launches, check many things in one launch, and put files in shared_folder().
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "wick/dist/world.h"

namespace wick::test {

using RankBody = std::function<void(dist::World& world)>;

/// A failure or an exception in any rank fails the test, as does a rank that is still running after 2
/// minutes.
void on_ranks(int64_t size, const dist::InitOptions& options, const RankBody& body);
/// On the CPU.
void on_ranks(int64_t size, const RankBody& body);

/// For a rank, before init(); on_ranks() calls it for DeviceChoice::cuda. With fewer GPUs than ranks, all
/// take GPU 0 and tell NCCL that they are on different machines. That shows correctness, but never speed.
void share_a_gpu_if_too_few();

struct RankEnding {
  bool has_passed = false;
  /// The signal that killed or stopped it, or 0.
  int signal = 0;
  std::string output{};
};

/// For ranks that call init() themselves, or are meant to die: it judges nothing. They get torchrun's
/// variables, but rank 0 serves the store, and no rank is killed before all others have ended or stopped.
std::vector<RankEnding> run_ranks(int64_t size, const std::function<void(int64_t rank)>& body,
                                  int threads = 1);
/// Fails the test unless each rank but `victim` has passed, and `victim` has met a signal.
void expect_passed(const std::vector<RankEnding>& endings, int64_t victim = -1);

/// The same for a test and its ranks, and empty when the test begins.
std::filesystem::path shared_folder();
/// With these one rank waits for another, without a collective.
void finish(const std::string& name);
void stall_until(const std::string& name);

}  // namespace wick::test
