// The trace of a job, and the overlap that it shows.
#include "wick/base/trace.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "tests/dist/replicas.h"
#include "tests/support/files.h"

namespace wick::test {
namespace {

std::filesystem::path trace_file() { return shared_folder() / "trace.json"; }

/// A process lists its spans in the order in which they end.
void expect_in_order(const nlohmann::json& events, const std::vector<std::string>& names) {
  auto next = names.begin();
  for (const nlohmann::json& event : events) {
    if (next != names.end() && event.at("pid") == getpid() && event.at("name") == *next) ++next;
  }
  EXPECT_EQ(next - names.begin(), std::ssize(names)) << events.dump();
}

TEST(Trace, ShowsBucketsBeingReducedWhileBackwardRuns) {
  expect_passed(run_ranks(2, [](int64_t /*rank*/) {
    setenv("WICK_TRACE", trace_file().c_str(), 1);
    const dist::World world = dist::init({.device = dist::DeviceChoice::cpu});
    Net net(world, false);
    Net lone(world, false);
    dist::DataParallel model(net, world, tiny_buckets);
    mean_loss(lone, world, 0).backward();
    // Collectives end in the order of their launch, so this one waits for the buckets that have gone.
    net.block.weight().register_hook([&](const Tensor&) {
      const trace::Span span("a \"hook\"\\\n");
      world.barrier();
      expect_all_close(gradients(net.head), gradients(lone.head));
      return Tensor();
    });
    own_loss(model, world, 0).backward();
    trace::flush();
    world.barrier();
    const nlohmann::json events = nlohmann::json::parse(read_file(trace_file()));
    world.barrier();
    expect_in_order(events,
                    {"launch bucket", "all_reduce", "a \"hook\"\\\n", "conv2d", "launch bucket", "backward"});
  }));
}

TEST(Trace, IsWrittenAtExitButNeverOverAnotherFile) {
  const auto trace_once = [](int64_t /*rank*/) {
    setenv("WICK_TRACE", trace_file().c_str(), 1);
    const trace::Span span("once");
  };
  const std::vector<RankEnding> fresh = run_ranks(2, trace_once);
  if (!fresh.empty()) {
    EXPECT_EQ(nlohmann::json::parse(read_file(trace_file())).size(), 2);
    write_file(trace_file(), "notes");
  }
  for (const RankEnding& ending : run_ranks(1, trace_once)) {
    EXPECT_TRUE(ending.has_passed);
    EXPECT_NE(ending.output.find("it holds something else"), std::string::npos);
  }
  EXPECT_EQ(read_file(trace_file()), "notes");
}

}  // namespace
}  // namespace wick::test
