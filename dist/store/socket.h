// The sockets of the store. None blocks, and none is inherited by a program that this one starts.
#pragma once

#include <string>

#include "wick/base/deadline.h"
#include "wick/base/descriptor.h"
#include "wick/dist/store/store.h"

namespace wick::dist {

inline constexpr const char* loopback = "127.0.0.1";

std::string to_string(const Endpoint& endpoint);
/// It goes by the text alone. A machine's name may resolve to loopback there, and still be reached by others.
bool is_loopback(const std::string& host);

/// An empty host is every interface, and port 0 is a free one.
io::Descriptor listen_at(const Endpoint& endpoint);
/// The result is not open if nobody was waiting, or on a failure.
io::Descriptor accept_from(const io::Descriptor& listener);
/// One try at each of the host's addresses. If all fail, the result is not open, and `reason` says why.
io::Descriptor connect_to(const Endpoint& endpoint, const Deadline& deadline, std::string& reason);

/// Waits for poll()'s `events`, or for an error.
bool becomes_ready(const io::Descriptor& socket, short events, const Deadline& deadline);
/// Whether the call that has just failed should merely be made again.
bool would_block();

/// Both ends of a Unix socket count as loopback.
Endpoint near_end(const io::Descriptor& socket);
Endpoint far_end(const io::Descriptor& socket);

}  // namespace wick::dist
