// One request over HTTP or HTTPS, with its redirects. libcurl makes it, if the build has it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace wick::io {

inline constexpr std::chrono::seconds default_timeout{30};

/// Whether a header can carry it.
inline bool may_be_token(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; });
}

struct HttpRequest {
  std::string url{};
  /// A bearer token, which goes only to the scheme, host and port of `url`.
  std::string token{};
  /// How long the server may stay silent.
  std::chrono::seconds timeout = default_timeout;
  /// The first byte wanted. A server may send the whole file nonetheless.
  int64_t from = 0;
};

enum class HttpOutcome : uint8_t {
  ok,
  /// No connection was made, as when the machine is offline.
  unreachable,
  /// Another try may do better.
  interrupted,
  /// The server fell silent.
  stalled,
  /// What came is not what was asked for.
  wrong_file,
  /// Another try would end the same way.
  refused,
};

struct HttpReply {
  HttpOutcome outcome = HttpOutcome::ok;
  /// What went wrong, unless the outcome is ok.
  std::string problem{};
  int status = 0;
  /// How long the server wants to be left alone, if it said.
  std::chrono::seconds retry_after{};
  /// The headers, by their names in lower case. Those of a redirect are kept, unless a later answer has them
  /// too.
  std::map<std::string, std::string> headers{};
};

/// Takes the next piece of a file, its place in the file, and the size of the whole or -1. The first piece is
/// at `from` or at 0. What it throws reaches the caller.
using HttpReceiver = std::function<void(std::string_view piece, int64_t offset, int64_t total)>;

/// `receive` sees neither an error page nor the body of a redirect.
HttpReply http_get(const HttpRequest& request, const HttpReceiver& receive);
/// A redirect to another server is not followed, but is the answer.
HttpReply http_head(const HttpRequest& request);

}  // namespace wick::io
