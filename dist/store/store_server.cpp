#include "wick/dist/store/store_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <atomic>
#include <list>
#include <thread>

#include "wick/dist/store/socket.h"
#include "wick/dist/store/store_table.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

/// Connections that have not yet shown themselves to be clients. Past this many, the oldest is closed.
constexpr int64_t max_strangers = 128;
/// These are so few that each connection is read several times before newer ones can push it out.
constexpr int accepts_per_round = 16;

struct Connection {
  io::Descriptor socket;
  ClientState client{};
};

bool is_client(const Connection& connection) { return connection.client.is_client; }

/// Hundreds of ranks need more than the usual 1024 descriptors, and the program still has files to open.
void leave_room_above(int descriptor) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || static_cast<rlim_t>(descriptor) < limit.rlim_cur / 2) return;
  limit.rlim_cur = std::min(limit.rlim_cur * 2, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

class StoreServer::Loop {
 public:
  Loop(const Endpoint& endpoint, Seconds linger) : listener_(listen_at(endpoint)), linger_(linger) {
    if (!stop_.is_open()) fail("store", "cannot start the server: {}", io::system_reason());
    thread_ = std::thread([this] { run(); });
  }
  ~Loop() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  Endpoint endpoint() const { return near_end(listener_); }
  bool has_clients() const { return has_clients_; }

 private:
  void run() {
    std::optional<Deadline> end;
    std::vector<pollfd> watched;
    while (!end || (has_clients_ && !end->has_passed())) {
      watched = {{end ? -1 : stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
      for (const auto& [socket, client] : connections_) {
        // One that does not read its replies is not listened to.
        watched.push_back({socket.get(), client.to_send.empty() ? short{POLLIN} : short{POLLOUT}, 0});
      }
      if (poll(watched.data(), watched.size(), end ? end->milliseconds_left() : -1) <= 0) continue;

      auto connection = connections_.begin();
      for (size_t i = 2; i < watched.size(); ++i) {
        const bool stays = watched[i].revents == 0 || attend(*connection);
        connection = stays ? std::next(connection) : connections_.erase(connection);
      }
      for (Connection& waiting : connections_) table_.wake(waiting.client);
      has_clients_ = std::ranges::any_of(connections_, is_client);
      if (watched[1].revents != 0) admit();
      if (watched[0].revents != 0) end.emplace(linger_);
    }
  }

  /// Returns whether the connection stays open.
  bool attend(Connection& connection) {
    auto& [socket, client] = connection;
    if (client.to_send.empty()) {
      char buffer[65536];
      const ssize_t count = recv(socket.get(), buffer, sizeof(buffer), 0);
      if (count <= 0) return count < 0 && would_block();
      client.received.append(buffer, count);
    }
    try {
      do {
        table_.serve(client);
        // A client that has had a reply must count already.
        if (client.is_client) has_clients_ = true;
        const std::string& bytes = client.to_send;
        if (bytes.empty()) break;
        const ssize_t count = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (count < 0) return would_block();
        client.to_send.erase(0, count);
      } while (client.to_send.empty());
      return true;
    } catch (const std::exception&) {
      // The protocol has no way to report an error.
      return false;
    }
  }

  void admit() {
    int64_t strangers = std::ssize(connections_) - std::ranges::count_if(connections_, is_client);
    for (int i = 0; i < accepts_per_round; ++i) {
      io::Descriptor socket = accept_from(listener_);
      if (!socket.is_open()) {
        // Out of descriptors, the listener stays ready, and the loop would spin.
        if (!would_block()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
        return;
      }
      leave_room_above(socket.get());
      connections_.push_back({std::move(socket)});
      if (++strangers > max_strangers) connections_.erase(std::ranges::find_if_not(connections_, is_client));
    }
  }

  io::Descriptor listener_;
  io::Descriptor stop_{eventfd(0, EFD_CLOEXEC)};
  Seconds linger_;
  StoreTable table_;
  std::list<Connection> connections_;
  std::atomic<bool> has_clients_ = false;
  std::thread thread_;
};

StoreServer::StoreServer(const Endpoint& endpoint, Seconds linger)
    : loop_(std::make_unique<Loop>(endpoint, linger)) {}
StoreServer::~StoreServer() = default;

Endpoint StoreServer::endpoint() const { return loop_->endpoint(); }
bool StoreServer::has_clients() const { return loop_->has_clients(); }

}  // namespace wick::dist
