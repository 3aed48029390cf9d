#include "tests/cuda_emulator/nccl/mesh.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tests/cuda_emulator/state.h"

namespace emulator::nccl {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct Frame {
  int64_t from;
  size_t bytes;
};

int new_socket() {
  const int made = socket(AF_UNIX, SOCK_STREAM | socket_flags, 0);
  if (made < 0) abort_with(fmt::format("socket failed: {}", std::strerror(errno)));
  return made;
}

/// Calls bind or connect. The address is an abstract one, which leaves no file behind.
bool attach(decltype(connect) call, int socket, const std::string& name, int rank) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  fmt::format_to_n(&address.sun_path[1], sizeof address.sun_path - 1, "{}-{}", name, rank);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

Mesh::Mesh(std::string name, int rank, int size)
    : name_(std::move(name)), rank_(rank), listener_(new_socket()), peers_(size) {
  if (!attach(bind, listener_, name_, rank) || listen(listener_, size) != 0)
    abort_with(fmt::format("rank {} of an NCCL communicator cannot listen: {}", rank, std::strerror(errno)));
}

Mesh::~Mesh() {
  close(listener_);
  for (const Peer& peer : peers_) {
    if (peer.socket >= 0) close(peer.socket);
  }
  for (const Inlet& inlet : inlets_) close(inlet.socket);
}

void Mesh::post(int to, const std::string& bytes) {
  const Frame frame{rank_, bytes.size()};
  peers_[to].unsent.append(reinterpret_cast<const char*>(&frame), sizeof frame).append(bytes);
  write_to(to);
}

std::vector<Mesh::Message> Mesh::pump() {
  for (int rank = 0; rank < std::ssize(peers_); ++rank) write_to(rank);
  while (inlets_.size() < peers_.size()) {
    const int accepted = accept4(listener_, nullptr, nullptr, socket_flags);
    if (accepted < 0) break;
    inlets_.push_back({accepted});
  }
  std::vector<Message> messages;
  for (Inlet& inlet : inlets_) read_from(inlet, messages);
  return messages;
}

bool Mesh::is_flushed() const {
  return std::ranges::all_of(peers_, [](const Peer& peer) { return peer.unsent.empty(); });
}

void Mesh::write_to(int rank) {
  Peer& peer = peers_[rank];
  if (peer.unsent.empty()) return;
  if (peer.socket < 0) {
    peer.socket = new_socket();
    if (!attach(connect, peer.socket, name_, rank)) {
      close(std::exchange(peer.socket, -1));
      return;
    }
  }
  const ssize_t sent = send(peer.socket, peer.unsent.data(), peer.unsent.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    peer.unsent.erase(0, sent);
  } else if (errno != EAGAIN) {
    peer.unsent.clear();
  }
}

void Mesh::read_from(Inlet& inlet, std::vector<Message>& messages) {
  std::array<char, 16384> buffer;
  ssize_t count = 0;
  while ((count = read(inlet.socket, buffer.data(), buffer.size())) > 0)
    inlet.unread.append(buffer.data(), count);
  const bool has_ended = count == 0 || errno != EAGAIN;

  Frame frame{};
  while (inlet.unread.size() >= sizeof frame) {
    std::memcpy(&frame, inlet.unread.data(), sizeof frame);
    if (inlet.unread.size() - sizeof frame < frame.bytes) break;
    inlet.from = static_cast<int>(frame.from);
    messages.push_back({inlet.from, inlet.unread.substr(sizeof frame, frame.bytes)});
    inlet.unread.erase(0, sizeof frame + frame.bytes);
  }
  if (has_ended && inlet.from >= 0 && inlet.from < std::ssize(peers_)) peers_[inlet.from].is_lost = true;
}

}  // namespace emulator::nccl
