#include "wick/dist/store/store.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "wick/dist/store/socket.h"
#include "wick/dist/store/store_protocol.h"
#include "wick/tensor/check.h"

namespace wick::dist {

using protocol::Answer;
using protocol::Query;

struct Store::Connection {
  Endpoint server;
  std::string prefix;
  Seconds timeout;
  io::Descriptor socket{-1};
  /// Why the socket is not open.
  std::string trouble{};

  /// A reply that came late would be taken for the next one's, so the connection is not used again.
  [[noreturn]] void give_up(std::string reason) {
    trouble = std::move(reason);
    socket = io::Descriptor(-1);
    fail("store", "lost the job's store at {}: {}", to_string(server), trouble);
  }

  void await(short events) {
    if (!socket.is_open()) give_up(trouble);
    if (!becomes_ready(socket, events, Deadline(timeout)))
      give_up(fmt::format("no answer for {:.3g} s", timeout.count()));
  }

  void send(const protocol::Request& request) {
    const std::string bytes = protocol::encode(request);
    for (size_t sent = 0; sent < bytes.size();) {
      await(POLLOUT);
      const ssize_t count = ::send(socket.get(), &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
      if (count < 0 && !would_block()) give_up(io::system_reason());
      if (count > 0) sent += count;
    }
  }

  std::string receive(uint64_t size) {
    if (size > protocol::max_bytes) give_up(fmt::format("it announced a value of {} bytes", size));
    std::string bytes(size, '\0');
    for (size_t filled = 0; filled < size;) {
      await(POLLIN);
      const ssize_t count = recv(socket.get(), &bytes[filled], size - filled, 0);
      if (count == 0) give_up("it closed the connection");
      if (count < 0 && !would_block()) give_up(io::system_reason());
      if (count > 0) filled += count;
    }
    return bytes;
  }

  template <class Number>
  Number receive() {
    Number number;
    std::memcpy(&number, receive(sizeof(number)).data(), sizeof(number));
    return number;
  }
  std::string receive_string() { return receive(receive<uint64_t>()); }

  /// When this returns, the server has done all that was sent.
  void ping() {
    constexpr uint32_t token = 0x6B636957;
    send({Query::ping, {}, token});
    if (receive<uint32_t>() != token) give_up("what answers there is not a store");
  }

  bool open(const Deadline& deadline) {
    socket = connect_to(server, deadline, trouble);
    if (!socket.is_open()) return false;
    try {
      send({Query::validate, {}, protocol::magic});
      ping();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  bool has(const std::string& key) {
    send({Query::check, {key}});
    return receive<Answer>() == Answer::ready;
  }

  bool wait_for(const std::string& key, Seconds max_wait) {
    send({Query::wait, {key}});
    if (becomes_ready(socket, POLLIN, Deadline(max_wait))) return receive<Answer>() == Answer::ready;
    send({Query::cancel_wait});
    if (receive<Answer>() == Answer::not_ready) return false;
    // The key was set just then, and the answer to the cancellation is still to come.
    receive<Answer>();
    return true;
  }
};

// PyTorch's client starts every key with a slash.
Store::Store(const Endpoint& server, const std::string& prefix, Seconds timeout)
    : connection_(new Connection{server, fmt::format("/{}", prefix), timeout}) {
  const Deadline deadline(timeout);
  for (Seconds pause(0.002); !connection_->open(deadline); pause = std::min(pause * 1.5, Seconds(0.5))) {
    if (deadline.has_passed()) {
      fail("store", "cannot reach the job's store at {} in {:.3g} s: {}; check that rank 0 has started there",
           to_string(server), timeout.count(), connection_->trouble);
    }
    std::this_thread::sleep_for(std::min(pause, deadline.left()));
  }
}

Store::~Store() = default;

void Store::set(const std::string& key, const std::string& value) {
  connection_->send({Query::set, {connection_->prefix + key, value}});
  connection_->ping();
}

std::string Store::set_once(const std::string& key, const std::string& value) {
  connection_->send({Query::compare_set, {connection_->prefix + key, "", value}});
  std::string kept = connection_->receive_string();
  // PyTorch's older server does not wake those who wait for a key that was set so.
  if (kept == value && !value.empty()) set(key, value);
  return kept;
}

std::optional<std::string> Store::get(const std::string& key, Seconds max_wait) {
  // Each short wait ends with an answer, which shows that the server is still there.
  constexpr Seconds longest_wait(1);
  const std::string name = connection_->prefix + key;
  const Deadline deadline(max_wait);
  bool is_set = connection_->has(name);
  while (!is_set && !deadline.has_passed())
    is_set = connection_->wait_for(name, std::min(deadline.left(), longest_wait));
  if (!is_set) return std::nullopt;
  connection_->send({Query::get, {name}});
  return connection_->receive_string();
}

int64_t Store::add(const std::string& key, int64_t amount) {
  connection_->send({Query::add, {connection_->prefix + key}, amount});
  return connection_->receive<int64_t>();
}

std::string Store::local_address() const { return near_end(connection_->socket).host; }
std::string Store::server_address() const { return far_end(connection_->socket).host; }

}  // namespace wick::dist
