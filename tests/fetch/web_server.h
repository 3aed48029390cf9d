// A web server on the loopback interface that answers as a test tells it to, well or badly.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/variable.h"

struct ssl_ctx_st;

namespace wick::test {

struct WebRequest {
  std::string method;
  std::string target;
  std::string authorization;
  std::string range;
};

struct WebAnswer {
  int status = 200;
  std::string body{};
  std::map<std::string, std::string> headers{};
  /// How much of the body is sent, whatever the headers promise.
  size_t cut_at = std::string::npos;
  /// Whether the connection then stays open, until the client gives up.
  bool stalls = false;
};

inline WebAnswer redirect_to(const std::string& location) {
  return {.status = 302, .body = "Moved", .headers = {{"Location", location}}};
}

/// The part of `file` that `request` asks for, as RFC 9110 has it in section 14.
WebAnswer part_of(const std::string& file, const WebRequest& request);

/// Serves one connection at a time. While it lives, no proxy stands between it and the test.
class WebServer {
 public:
  using Handler = std::function<WebAnswer(const WebRequest&)>;

  /// With `certificate` it speaks HTTPS, and writes there the certificate that it signed for itself.
  explicit WebServer(Handler handler, const std::filesystem::path& certificate = {});
  ~WebServer();

  std::string url(const std::string& target = "") const;
  std::vector<WebRequest> requests() const;
  /// From now on connections are refused. The port stays ours.
  void stop();

 private:
  void take_port();
  void serve(int connection);

  Variable no_proxy_{"no_proxy", "127.0.0.1"};
  Handler handler_;
  std::shared_ptr<ssl_ctx_st> tls_;
  int listener_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<WebRequest> requests_;
  std::thread thread_;
};

}  // namespace wick::test
