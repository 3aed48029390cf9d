// One request over HTTP or HTTPS, with its redirects. libcurl makes it, if the build has it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace wick::io {

struct HttpRequest {
  std::string url{};
  /// A bearer token, which goes only to the scheme, host and port of `url`.
  std::string token{};
  /// How long the server may stay silent.
  std::chrono::seconds patience{30};
};

enum class HttpOutcome : uint8_t {
  ok,
  /// No connection was made, as when the machine is offline.
  unreachable,
  /// Another try may do better.
  interrupted,
  /// Another try would end the same way.
  refused,
};

struct HttpReply {
  HttpOutcome outcome = HttpOutcome::ok;
  /// Unless it is ok, what went wrong, for a message.
  std::string problem{};
  int status = 0;
  /// By names in lower case. Those of a redirect are kept, unless a later answer has them too.
  std::map<std::string, std::string> headers{};
};

/// Takes the next piece of a body, and the size of the whole or -1. What it throws reaches the caller.
using HttpReceiver = std::function<void(std::string_view piece, int64_t total)>;

/// `receive` sees neither an error page nor the body of a redirect.
HttpReply http_get(const HttpRequest& request, const HttpReceiver& receive);
/// A redirect to another server is not followed, but is the answer.
HttpReply http_head(const HttpRequest& request);

}  // namespace wick::io
