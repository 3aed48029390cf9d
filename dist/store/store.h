// The key-value store through which ranks find each other. It speaks the protocol of PyTorch's TCPStore, so
// the server may be torchrun's.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "wick/base/deadline.h"

namespace wick::dist {

struct Endpoint {
  /// A name or an address. "@name" is an abstract Unix socket, which needs no port.
  std::string host;
  int port = 0;
};

/// One connection, for one thread at a time. Every call throws if the server is gone, or silent for
/// `timeout`.
class Store {
 public:
  /// Tries until the server is up. Every key gets `prefix`.
  Store(const Endpoint& server, const std::string& prefix, Seconds timeout);
  ~Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  void set(const std::string& key, const std::string& value);
  /// Sets the key unless it has a value, and returns the value that it then has.
  std::string set_once(const std::string& key, const std::string& value);
  /// Waits up to `max_wait`, which may be 0, for the key to be set.
  std::optional<std::string> get(const std::string& key, Seconds max_wait);
  /// Returns the new count. A key starts at 0.
  int64_t add(const std::string& key, int64_t amount);
  /// This machine's address on the way to the server, at which the other ranks can reach it.
  std::string local_address() const;
  std::string server_address() const;

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace wick::dist
