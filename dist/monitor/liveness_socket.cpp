#include "wick/dist/monitor/liveness_socket.h"

#include <poll.h>

#include "wick/tensor/check.h"

namespace wick::dist {

std::string LivenessSocket::address() const {
  const Endpoint endpoint = near_end(listener_);
  return fmt::format("{} {}", endpoint.host, endpoint.port);
}

void LivenessSocket::connect(const std::string& address) {
  constexpr Seconds max_wait(2);
  const size_t space = address.find(' ');
  std::string reason;
  connection_ = connect_to({address.substr(0, space), std::stoi(address.substr(space + 1))},
                           Deadline(max_wait), reason);
}

bool LivenessSocket::has_just_broken() {
  if (!connection_.is_open() || !becomes_ready(connection_, POLLIN, Deadline(Seconds(0)))) return false;
  connection_ = io::Descriptor(-1);
  return true;
}

}  // namespace wick::dist
