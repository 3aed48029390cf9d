// The store's server: one thread, which never waits for any one connection.
#pragma once

#include <memory>

#include "wick/dist/store/store.h"

namespace wick::dist {

class StoreServer {
 public:
  /// It listens by the time this returns. An empty host is every interface, and port 0 is a free one.
  /// The destructor goes on serving for up to `linger`, while clients are connected.
  explicit StoreServer(const Endpoint& endpoint, Seconds linger = {});
  ~StoreServer();
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;

  /// Where it listens.
  Endpoint endpoint() const;
  bool has_clients() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace wick::dist
