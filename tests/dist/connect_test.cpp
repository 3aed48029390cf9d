// What may happen while Gloo connects. The ranks are threads, so that the test can step in between.
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>

#include <atomic>
#include <cstring>
#include <future>

#include "tests/support/expect.h"
#include "wick/dist/backend.h"
#include "wick/dist/store/socket.h"
#include "wick/dist/store/store_server.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

constexpr Seconds timeout(60);
/// Such a Gloo reads which pair a connection is for, and sets aside one that names none.
#if __has_include(<gloo/transport/tcp/listener.h>)
constexpr bool pairs_share_a_port = true;
#else
constexpr bool pairs_share_a_port = false;
#endif

struct TwoRanks {
  /// The rank connects, and adds 1 to a sum over both.
  std::future<double> start(int64_t rank) {
    return std::async(std::launch::async, [this, rank] {
      dist::Store own(server.endpoint(), "", timeout);
      const auto backend = dist::gloo_backend(
          {.placement = {.rank = rank, .size = 2, .local_rank = rank, .local_size = 2},
           .store = own,
           .timeout = timeout,
           .diagnose = [](const std::string& symptom) { return symptom; },
           .throw_if_failed =
               [this] {
                 if (has_failed) fail("job", "rank 1 has died");
               },
           .await = [&](const std::string& key) { return own.get(key, timeout).value_or(""); }});
      const Tensor sum = ones({1});
      backend->submit({}, [&] { backend->all_reduce(sum, dist::ReduceOp::sum); }).wait();
      own.set(fmt::format("done {}", rank), "yes");
      own.get(fmt::format("done {}", 1 - rank), timeout);
      return sum.item();
    });
  }

  /// Gloo's addresses begin with the socket's.
  std::string address_of_rank_0() { return store.get("gloo/1/0", timeout).value_or(""); }

  dist::StoreServer server{{dist::loopback, 0}};
  dist::Store store{server.endpoint(), "", timeout};
  std::atomic<bool> has_failed = false;
};

TEST(GlooConnect, OutlivesAStrayConnection) {
  // Gloo lets the rank with the lower port accept, so a stray that stays meets either role by chance.
  for (const bool stays : {false, true, true, true, true}) {
    TwoRanks ranks;
    auto first = ranks.start(0);
    sockaddr_in address{};
    ranks.address_of_rank_0().copy(reinterpret_cast<char*>(&address), sizeof address);
    std::string reason;
    const io::Descriptor stray =
        dist::connect_to({dist::loopback, ntohs(address.sin_port)}, Deadline(timeout), reason);
    ASSERT_TRUE(stray.is_open()) << reason;
    const std::string request =
        "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\nConnection: close\r\n\r\n";
    EXPECT_EQ(send(stray.get(), request.data(), request.size(), MSG_NOSIGNAL), request.size());
    if (!stays) shutdown(stray.get(), SHUT_WR);
    const bool spoils_the_attempt = !stays && !pairs_share_a_port;
    if (spoils_the_attempt) {
      EXPECT_TRUE(dist::becomes_ready(stray, POLLIN, Deadline(timeout)));
    }
    EXPECT_EQ(ranks.start(1).get(), 2);
    EXPECT_EQ(first.get(), 2);
    if (spoils_the_attempt) {
      EXPECT_TRUE(ranks.store.get("gloo/2/verdict", Seconds(0)));
    }
  }
}

TEST(GlooConnect, StartsAgainAfterAnAttemptThatFails) {
  TwoRanks ranks;
  // Both hear this verdict, whether or not their connection is made by then.
  ranks.store.set("gloo/1/verdict", "rank 1 was not greeted");
  auto first = ranks.start(0);
  EXPECT_EQ(ranks.start(1).get(), 2);
  EXPECT_EQ(first.get(), 2);
  EXPECT_TRUE(ranks.store.get("gloo/2/verdict", Seconds(0)));
}

TEST(GlooConnect, EndsWhenTheJobFails) {
  TwoRanks ranks;
  auto first = ranks.start(0);
  // Rank 1 has a port of the test's own, on which nothing is ever said.
  const io::Descriptor silent = dist::listen_at({dist::loopback, 0});
  std::string address = ranks.address_of_rank_0();
  const uint16_t port = htons(dist::near_end(silent).port);
  std::memcpy(&address.at(offsetof(sockaddr_in, sin_port)), &port, sizeof port);
  ranks.store.set("gloo/1/1", address);
  ranks.has_failed = true;
  expect_error([&] { first.get(); }, "rank 1 has died");
  EXPECT_FALSE(ranks.store.get("gloo/1/verdict", Seconds(0)));
}

}  // namespace
}  // namespace wick::test
