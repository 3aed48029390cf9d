// What the tests of the store and of the launcher share.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>
#include <thread>

#include "wick/dist/store/socket.h"

namespace wick::test {

/// For what should take no time, even on a busy machine.
inline constexpr Seconds ample(60);

template <class Condition>
bool comes_true(const Condition& condition, Seconds patience = ample) {
  const Deadline deadline(patience);
  while (!condition()) {
    if (deadline.has_passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

/// A port of loopback on which nobody listens, and which the kernel gives to nobody else. A server that asks
/// for it by number can have it.
class ReservedPort {
 public:
  ReservedPort() {
    const int yes = 1;
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    if (setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
        bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0)
      throw std::runtime_error("cannot reserve a port");
  }

  dist::Endpoint endpoint() const { return dist::near_end(socket_); }

 private:
  io::Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

/// Connects, and sends as many of `bytes` as the other side takes.
inline io::Descriptor send_raw(const dist::Endpoint& server, std::string_view bytes) {
  std::string reason;
  io::Descriptor socket = dist::connect_to(server, Deadline(ample), reason);
  if (!socket.is_open()) throw std::runtime_error(reason);
  while (!bytes.empty()) {
    const ssize_t count = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && !dist::would_block()) break;
    if (count > 0) bytes.remove_prefix(count);
  }
  return socket;
}

}  // namespace wick::test
