#include "wick/dist/monitor/liveness_socket.h"

#include <poll.h>

#include "wick/tensor/check.h"

namespace wick::dist {

std::string Lifeline::address() const {
  const Endpoint endpoint = near_end(listener_);
  return fmt::format("{} {}", endpoint.host, endpoint.port);
}

void Lifeline::tie(const std::string& address) {
  constexpr Seconds patience(2);
  const size_t space = address.find(' ');
  std::string reason;
  line_ = connect_to({address.substr(0, space), std::stoi(address.substr(space + 1))}, Deadline(patience),
                     reason);
}

bool Lifeline::has_just_broken() {
  if (!line_.is_open() || !becomes_ready(line_, POLLIN, Deadline(Seconds(0)))) return false;
  line_ = io::Descriptor(-1);
  return true;
}

}  // namespace wick::dist
