#include "tests/dist/ranks.h"

#include <gmock/gmock.h>

#include <optional>

#include "tests/fetch/web_server.h"
#include "tests/support/files.h"
#include "wick/fetch/download.h"

namespace wick::test {
namespace {

TEST(Ranks, DownloadOnceWithOrWithoutRankZeroFirst) {
  on_ranks(3, [](dist::World& world) {
    std::optional<WebServer> server;
    if (world.rank() == 0) {
      server.emplace([](const WebRequest&) { return WebAnswer{.body = "abc"}; });
      write_file(shared_folder() / "url", server->url());
    }
    world.barrier();

    const Variable no_proxy("no_proxy", "127.0.0.1");
    const auto fetch = [](const std::string& name) {
      io::download("test", {.urls = {read_file(shared_folder() / "url") + "/" + name},
                            .path = shared_folder() / name,
                            .checksum = "md5:900150983cd24fb0d6963f7d28e17f72"});
      EXPECT_EQ(read_file(shared_folder() / name), "abc");
    };
    fetch("at-once");
    {
      const dist::RankZeroFirst scope(world);
      EXPECT_EQ(exists(shared_folder() / "in-turn"), world.rank() != 0);
      fetch("in-turn");
    }
    world.barrier();
    if (server) {
      EXPECT_THAT(server->requests(), testing::SizeIs(2));
    }
  });
}

}  // namespace
}  // namespace wick::test
