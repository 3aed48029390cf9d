#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"
#include "wick/dist/store/store_table.h"
#include "wick/tensor/error.h"

namespace wick::dist::protocol {
namespace {

using namespace std::string_literals;

const std::string greeting = encode({Query::validate, {}, magic});

/// One of each query, on a few keys, so that they meet.
std::vector<Request> requests_on(std::string_view key, std::string_view value, int32_t number) {
  return {{Query::set, {key, value}},
          {Query::compare_set, {key, value, "other"}},
          {Query::get, {key}},
          {Query::add, {"count"}, number},
          {Query::check, {key, "count"}},
          {Query::wait, {value}},
          {Query::count_keys},
          {Query::multi_set, {"a", value, value, "b"}},
          {Query::append, {key, value}},
          {Query::multi_get, {key, "a"}},
          {Query::delete_key, {key}},
          {Query::cancel_wait},
          {Query::ping, {}, static_cast<uint32_t>(number)}};
}

std::string any_session() {
  const auto key = *rc::gen::arbitrary<std::string>() + "k";
  const auto value = *rc::gen::arbitrary<std::string>();
  std::string bytes = greeting;
  for (const Request& request : requests_on(key, value, *rc::gen::arbitrary<int32_t>()))
    bytes += encode(request);
  return bytes;
}

std::string replies_to(std::string_view bytes, size_t piece = SIZE_MAX / 2) {
  StoreTable table;
  ClientState client;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    client.received += bytes.substr(at, piece);
    table.serve(client);
  }
  return client.to_send;
}

template <class Property>
void expect_always(const Property& property) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 200;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), params);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

TEST(StoreProtocol, HasPyTorchsLayout) {
  EXPECT_EQ(greeting, "\0\xCE\xF7\x85\x3C"s);
  EXPECT_EQ(encode({Query::add, {"/k"}, -2}), "\4\2\0\0\0\0\0\0\0/k\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF"s);
  EXPECT_EQ(encode({Query::wait, {"k"}}), "\6\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0k"s);
}

TEST(StoreProtocol, RequestsComeBackWholeOrNotAtAll) {
  for (const Request& request : requests_on("key", "value", 7))
    test::offer_seed("store_protocol", greeting + encode({Query::set, {"key", "1"}}) + encode(request));
  expect_always([](const std::string& key, const std::string& value, int32_t number) {
    for (const Request& request : requests_on(key, value, number)) {
      const std::string bytes = encode(request) + "next";
      std::string_view rest = bytes;
      RC_ASSERT(take_request(rest) == request && rest == "next");
      const size_t cut = *rc::gen::inRange<size_t>(0, bytes.size() - 4);
      rest = std::string_view(bytes).substr(0, cut);
      RC_ASSERT(!take_request(rest) && rest.size() == cut);
    }
  });
}

TEST(StoreProtocol, RepliesDoNotDependOnHowTheBytesArrive) {
  expect_always([] {
    const std::string bytes = any_session();
    RC_ASSERT(replies_to(bytes, *rc::gen::inRange<size_t>(1, 40)) == replies_to(bytes));
  });
}

TEST(StoreProtocol, DamagedBytesAreAnsweredOrRefused) {
  int refused = 0;
  expect_always([&] {
    std::string bytes = any_session();
    bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()))] = *rc::gen::arbitrary<char>();
    try {
      replies_to(bytes);
    } catch (const Error&) {
      ++refused;
    }
  });
  EXPECT_GT(refused, 0);
}

TEST(StoreProtocol, RefusesClaimsPastItsLimitsBeforeTheBytesCome) {
  const auto refuses = [](const std::string& bytes, std::string_view why) {
    test::expect_error([&] { replies_to(greeting + bytes); }, why);
  };
  refuses(io::packed(Query::set) + io::packed<uint64_t>(max_bytes), "at most 8388608 bytes");
  refuses(io::packed(Query::get) + io::packed(UINT64_MAX), "at most 8388608 bytes");
  refuses(io::packed(Query::wait) + io::packed<uint64_t>(max_strings + 1), "at most 16384 keys");
  refuses(io::packed(Query::multi_set) + io::packed(uint64_t{1} << 63), "at most 16384 keys");
  refuses("\x0E", "no query 14");
  refuses(encode({Query::add, {"n"}, INT64_MAX}) + encode({Query::add, {"n"}, 1}), "cannot add");
  refuses(encode({Query::set, {"n", "text"}}) + encode({Query::add, {"n"}, 1}), "cannot add");
  const std::string big(max_bytes / 2 + 1, 'x');
  refuses(encode({Query::set, {"k", big}}) + encode({Query::multi_get, {"k", "k"}}), "too long");
  refuses(encode({Query::set, {"k", big}}) + encode({Query::append, {"k", big}}), "no room");
  test::expect_error([] { replies_to("G"); }, "not a client");
}

TEST(StoreProtocol, TheTableHasALimitAndGetsItsRoomBack) {
  StoreTable table;
  const std::string big(max_bytes - 64, 'x');
  const auto ask = [&](const Request& request) {
    ClientState client{greeting + encode(request), "", false, {}};
    table.serve(client);
  };
  for (int i = 0; i < 31; ++i) ask({Query::set, {std::to_string(i), big}});
  ask({Query::set, {"0", big}});
  test::expect_error([&] { ask({Query::set, {"more", big}}); }, "no room");
  ask({Query::delete_key, {"0"}});
  EXPECT_NO_THROW(ask({Query::set, {"more", big}}));
}

}  // namespace
}  // namespace wick::dist::protocol
