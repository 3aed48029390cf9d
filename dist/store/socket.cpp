#include "wick/dist/store/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <memory>
#include <vector>

#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);

  int family() const { return storage.ss_family; }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

Address abstract_address(const std::string& name) {
  Address address;
  auto* local = reinterpret_cast<sockaddr_un*>(&address.storage);
  local->sun_family = AF_UNIX;
  address.size = offsetof(sockaddr_un, sun_path) + name.copy(local->sun_path, sizeof(local->sun_path));
  local->sun_path[0] = '\0';
  return address;
}

/// IPv4 comes first, so that ranks agree on a family wherever they can.
std::vector<Address> resolve(const Endpoint& endpoint, std::string& reason) {
  if (endpoint.host.starts_with('@')) return {abstract_address(endpoint.host)};
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | AI_PASSIVE;
  addrinfo* first = nullptr;
  const char* host = endpoint.host.empty() ? nullptr : endpoint.host.c_str();
  if (const int error = getaddrinfo(host, std::to_string(endpoint.port).c_str(), &hints, &first)) {
    reason = gai_strerror(error);
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      if (entry->ai_family != family) continue;
      Address& address = addresses.emplace_back();
      address.size = entry->ai_addrlen;
      std::memcpy(&address.storage, entry->ai_addr, address.size);
    }
  }
  return addresses;
}

io::Descriptor open_socket(const Address& address) {
  return io::Descriptor(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// An option that the socket's family lacks is passed over.
void set_option(const io::Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

/// Returns 0, or errno's value.
int finish_connecting(const io::Descriptor& socket, Address& address, const Deadline& deadline) {
  if (connect(socket.get(), address.get(), address.size) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!becomes_ready(socket, POLLOUT, deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof(error);
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Endpoint end_of(const io::Descriptor& socket, decltype(getsockname)* ask) {
  Address address;
  if (ask(socket.get(), address.get(), &address.size) != 0)
    fail("store", "a socket has no address: {}", io::system_reason());
  if (address.family() == AF_UNIX) return {loopback, 0};
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (const int error = getnameinfo(address.get(), address.size, host, sizeof(host), port, sizeof(port),
                                    NI_NUMERICHOST | NI_NUMERICSERV))
    fail("store", "a socket has no address: {}", gai_strerror(error));
  return {host, std::stoi(port)};
}

}  // namespace

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.host.starts_with('@')) return endpoint.host;
  if (endpoint.host.empty()) return fmt::format("port {}", endpoint.port);
  if (endpoint.host.find(':') != std::string::npos)
    return fmt::format("[{}]:{}", endpoint.host, endpoint.port);
  return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

io::Descriptor listen_at(const Endpoint& endpoint) {
  std::string reason;
  std::vector<Address> addresses = resolve(endpoint, reason);
  // IPv6's wildcard takes IPv4 as well.
  if (endpoint.host.empty()) std::ranges::reverse(addresses);
  for (Address& address : addresses) {
    io::Descriptor listener = open_socket(address);
    if (listener.is_open()) {
      // A job that has just ended must not hold the port. Two live listeners still cannot share it.
      if (endpoint.port != 0) set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
      set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
      if (bind(listener.get(), address.get(), address.size) == 0 && listen(listener.get(), SOMAXCONN) == 0)
        return listener;
    }
    if (errno == EADDRINUSE) {
      fail("store", "{} is in use, perhaps by another job; choose another with MASTER_PORT or --master-port",
           to_string(endpoint));
    }
    reason = io::system_reason();
  }
  fail("store", "cannot listen on {}: {}", to_string(endpoint), reason);
}

io::Descriptor accept_from(const io::Descriptor& listener) {
  io::Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.is_open()) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

io::Descriptor connect_to(const Endpoint& endpoint, const Deadline& deadline, std::string& reason) {
  // An address that swallows packets must leave time for the next.
  constexpr Seconds longest_try(5);
  for (Address& address : resolve(endpoint, reason)) {
    io::Descriptor socket = open_socket(address);
    const Deadline this_try(std::min(deadline.left(), longest_try));
    const int error = socket.is_open() ? finish_connecting(socket, address, this_try) : errno;
    if (error == 0) {
      set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      return socket;
    }
    reason = std::generic_category().message(error);
  }
  return io::Descriptor(-1);
}

bool becomes_ready(const io::Descriptor& socket, short events, const Deadline& deadline) {
  pollfd watched{socket.get(), events, 0};
  do {
    if (poll(&watched, 1, deadline.milliseconds_left()) > 0) return true;
  } while (!deadline.has_passed());
  return false;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

Endpoint near_end(const io::Descriptor& socket) { return end_of(socket, getsockname); }
Endpoint far_end(const io::Descriptor& socket) { return end_of(socket, getpeername); }

}  // namespace wick::dist
