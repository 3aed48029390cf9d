// Telling a dead process from a slow one: a TCP connection that carries nothing, and that the kernel breaks
// when the process at its far end is gone.
#pragma once

#include <string>

#include "wick/dist/store/socket.h"

namespace wick::dist {

class LivenessSocket {
 public:
  /// Nothing is ever accepted or read there, so stray connections and bytes change nothing.
  explicit LivenessSocket(const std::string& host) : listener_(listen_at({host, 0})) {}

  std::string address() const;
  /// Connects to another process's address(). If that cannot be reached, no break is ever seen.
  void connect(const std::string& address);
  /// Whether the connection has broken since the last call.
  bool has_just_broken();

 private:
  io::Descriptor listener_;
  io::Descriptor connection_{-1};
};

}  // namespace wick::dist
