#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>

#include <deque>
#include <future>

#include "tests/dist/launch/support.h"
#include "tests/support/expect.h"
#include "wick/dist/store/store_protocol.h"
#include "wick/dist/store/store_server.h"

namespace wick::dist {
namespace {

using protocol::encode;
using protocol::Query;
using test::ample;
using test::expect_error;
using test::send_raw;

constexpr Seconds at_once(0);
constexpr Seconds moment(0.05);
const std::string greeting = encode({Query::validate, {}, protocol::magic});

bool gets_closed(const io::Descriptor& socket) {
  char byte = 0;
  return becomes_ready(socket, POLLIN, Deadline(ample)) && recv(socket.get(), &byte, 1, 0) <= 0;
}

struct StoreTest : testing::Test {
  StoreServer server{{loopback, 0}};
  Endpoint address = server.endpoint();
  Store store{address, "job/", ample};
};

TEST_F(StoreTest, KeepsValuesAndCounts) {
  const std::string bytes = std::string("a\0\xFF", 3) + std::string(5 << 20, 'b');
  store.set("key", bytes);
  EXPECT_TRUE(store.get("key", at_once) == bytes);
  store.set("key", "");
  EXPECT_EQ(store.get("key", at_once), "");
  EXPECT_EQ(store.set_once("cause", "first"), "first");
  EXPECT_EQ(store.set_once("cause", "second"), "first");
  EXPECT_EQ(store.add("count", 5), 5);
  EXPECT_EQ(store.add("count", -7), -2);
  EXPECT_EQ(store.get("count", at_once), "-2");
  EXPECT_EQ(Store(address, "other/", ample).get("count", at_once), std::nullopt);
  EXPECT_EQ(store.local_address(), "127.0.0.1");
}

TEST_F(StoreTest, RefusesAValuePastTheLimitAndGoesOn) {
  expect_error([&] { store.set("key", std::string(protocol::max_bytes, 'x')); }, "at most 8388608");
  EXPECT_EQ(store.add("count", 1), 1);
}

TEST_F(StoreTest, WaitsForAKeyOrGivesUp) {
  EXPECT_EQ(store.get("key", moment), std::nullopt);
  auto waiting = std::async(std::launch::async, [&] { return store.get("key", Seconds::max()); });
  std::this_thread::sleep_for(moment);
  Store(address, "job/", ample).set_once("key", "late");
  EXPECT_EQ(waiting.get(), "late");
}

TEST_F(StoreTest, StaysInStepWhenAKeyComesAsAWaitIsCancelled) {
  constexpr int keys = 300;
  const std::jthread writer([&] {
    Store other(address, "job/", ample);
    for (int i = 0; i < keys; ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(900 + i));
      other.set(std::to_string(i), std::to_string(-i));
    }
  });
  for (int i = 0; i < keys;) {
    if (const auto value = store.get(std::to_string(i), Seconds(0.001))) {
      ASSERT_EQ(*value, std::to_string(-i++));
    }
  }
}

TEST_F(StoreTest, ServesHundredsOfRanksPastTheUsualLimitOfFiles) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low{256, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  std::deque<Store> ranks;
  for (int i = 1; i <= 512; ++i) EXPECT_EQ(ranks.emplace_back(address, "job/", ample).add("present", 1), i);
  for (Store& rank : ranks) EXPECT_EQ(rank.get("present", at_once), "512");
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(StoreTest, TakesNoHarmFromStrayBytes) {
  store.set("key", "kept");
  const std::string overwrite = encode({Query::set, {"/job/key", "lost"}});
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string("\x16\3\1\2"), std::string(1 << 20, '\0'),
        overwrite, encode({Query::validate, {}, 1}) + overwrite, greeting + "\xFF" + overwrite,
        greeting + "\1" + io::packed(uint64_t{1} << 60), greeting + encode({Query::get, {"unset"}})})
    EXPECT_TRUE(gets_closed(send_raw(address, bytes)));

  const std::string half = greeting + overwrite.substr(0, overwrite.size() - 1);
  send_raw(address, half);
  const io::Descriptor stalled = send_raw(address, half);
  send_raw(address, greeting + encode({Query::wait, {"/job/later"}}));
  store.set("later", "");
  EXPECT_EQ(store.get("key", at_once), "kept");
}

TEST_F(StoreTest, DropsTheOldestOfManySilentConnections) {
  std::deque<io::Descriptor> silent;
  for (int i = 0; i < 300; ++i) silent.push_back(send_raw(address, ""));
  EXPECT_EQ(Store(address, "job/", ample).add("count", 1), 1);
  EXPECT_EQ(store.add("count", 1), 2);
  EXPECT_TRUE(gets_closed(silent.front()));
}

TEST_F(StoreTest, IsNotHeldUpByOneThatNeverReads) {
  store.set("big", std::string(4 << 20, 'x'));
  std::string requests = greeting;
  for (int i = 0; i < 1000; ++i) requests += encode({Query::get, {"/job/big"}});
  const io::Descriptor deaf = send_raw(address, requests + encode({Query::add, {"/job/count"}, 100}));
  ASSERT_TRUE(becomes_ready(deaf, POLLIN, Deadline(ample)));
  EXPECT_EQ(store.add("count", 1), 1);
}

TEST_F(StoreTest, SaysThatItsPortIsTaken) {
  expect_error([&] { StoreServer second(address); }, "is in use, perhaps by another job");
}

TEST(Store, WaitsForALateServerAndReportsItsLoss) {
  const test::ReservedPort port;
  expect_error([&] { Store(port.endpoint(), "", moment); }, "in 0.05 s: Connection refused");
  auto early =
      std::async(std::launch::async, [&] { return std::make_unique<Store>(port.endpoint(), "", ample); });
  std::this_thread::sleep_for(moment);
  std::optional<StoreServer> server(port.endpoint());
  const auto store = early.get();
  EXPECT_EQ(store->add("count", 1), 1);
  server.reset();
  expect_error([&] { store->get("key", ample); }, "lost the job's store at 127.0.0.1:");
  expect_error([&] { store->set("key", ""); }, "lost the job's store");
}

TEST(Store, GivesUpOnWhatIsSilentOrNoStore) {
  const io::Descriptor listener = listen_at({loopback, 0});
  const auto answer_with = [&](const std::string& bytes) {
    return std::async(std::launch::async, [&listener, bytes] {
      becomes_ready(listener, POLLIN, Deadline(ample));
      io::Descriptor socket = accept_from(listener);
      send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      return socket;
    });
  };
  [[maybe_unused]] const auto falls_silent = answer_with("Wick");
  expect_error([&] { Store(near_end(listener), "", Seconds(1)).get("key", Seconds::max()); },
               "no answer for 1 s");
  [[maybe_unused]] const auto boasts = answer_with("Wick" + io::packed(UINT64_MAX));
  expect_error([&] { Store(near_end(listener), "", ample).set_once("key", "1"); }, "it announced a value of");
  expect_error([&] { Store(near_end(listener), "", moment); }, "cannot reach the job's store");
}

TEST(Store, ServerLingersForItsClientsButNotForStrangers) {
  std::optional<StoreServer> server(std::in_place, Endpoint{loopback, 0}, Seconds::max());
  const io::Descriptor stranger = send_raw(server->endpoint(), "");
  std::optional<Store> store(std::in_place, server->endpoint(), "", ample);
  auto closing = std::async(std::launch::async, [&] { server.reset(); });
  EXPECT_EQ(closing.wait_for(moment), std::future_status::timeout);
  EXPECT_EQ(store->add("count", 1), 1);
  store.reset();
  EXPECT_EQ(closing.wait_for(ample), std::future_status::ready);
}

}  // namespace
}  // namespace wick::dist
