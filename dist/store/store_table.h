// What the store's server knows and answers, apart from its sockets.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "wick/dist/store/store_protocol.h"

namespace wick::dist {

/// The server's side of one connection.
struct ClientState {
  std::string received;
  std::string to_send;
  /// Whether it opened as a client of the store does.
  bool is_client = false;
  /// The keys of its wait that are not yet set.
  std::optional<std::vector<std::string>> awaited;
};

class StoreTable {
 public:
  static constexpr size_t max_bytes = size_t{256} << 20;

  /// Answers the whole requests that were received, until many replies are waiting to be sent. Throws if the
  /// connection should be closed, which leaves the table fit for the others.
  void serve(ClientState& client);
  /// Ends its wait, if the keys are now set.
  void wake(ClientState& client) const;

 private:
  std::string answer(const protocol::Request& request, ClientState& client);
  const std::string* find(std::string_view key) const;
  void put(std::string_view key, std::string value);
  bool erase(std::string_view key);
  std::string compare_set(std::string_view key, std::string_view expected, std::string_view desired);
  int64_t add(std::string_view key, int64_t amount);
  std::string values_of(const std::vector<std::string_view>& keys) const;

  std::map<std::string, std::string, std::less<>> values_;
  size_t bytes_ = 0;
};

}  // namespace wick::dist
