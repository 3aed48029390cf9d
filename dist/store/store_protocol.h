// The bytes that pass between a client and a server of PyTorch's TCPStore.
//
// A request is one byte for its Query, and then that query's fields. Numbers are in the machine's byte order,
// and a string or a list begins with its length in 64 bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/base/bytes.h"

namespace wick::dist::protocol {

/// The numbers are PyTorch's. Its later queries, for queues and for listing keys, are refused.
enum class Query : uint8_t {
  validate,     ///< magic -> nothing. It must come first.
  set,          ///< key, value -> nothing
  compare_set,  ///< key, expected, desired -> value
  get,          ///< key -> value
  add,          ///< key, amount -> sum
  check,        ///< keys -> ready or not_ready
  wait,         ///< keys -> ready, once they are all set
  count_keys,   ///< -> count
  delete_key,   ///< key -> 0 or 1
  append,       ///< key, value -> nothing
  multi_get,    ///< keys -> each value
  multi_set,    ///< pairs of key and value -> nothing
  cancel_wait,  ///< -> not_ready
  ping,         ///< number -> the same
};

enum class Answer : uint8_t { ready, not_ready };

inline constexpr uint32_t magic = 0x3C85F7CE;
/// The limits of one request or one reply.
inline constexpr size_t max_bytes = size_t{8} << 20;
inline constexpr size_t max_strings = 16384;

struct Request {
  Query query{};
  std::vector<std::string_view> strings{};
  int64_t number = 0;

  bool operator==(const Request&) const = default;
};

std::string with_length(std::string_view text);

std::string encode(const Request& request);
/// Takes one request off the front of `bytes`, and points into them. While only a part has come, it takes
/// nothing and returns nothing. Throws as soon as they cannot be a request within the limits.
std::optional<Request> take_request(std::string_view& bytes);

}  // namespace wick::dist::protocol
