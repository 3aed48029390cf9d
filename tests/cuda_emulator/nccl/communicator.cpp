#include "tests/cuda_emulator/nccl/communicator.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace emulator::nccl {

Communicator::Communicator(const std::string& name, int rank, int size)
    : rank_(rank), mesh_(std::in_place, name, rank, size), peers_(size) {
  // The real library, too, takes this variable for the machine's name.
  const char* host = std::getenv("NCCL_HOSTID");
  const std::string card = fmt::format("GPU {} of {}", device_, host != nullptr ? host : "this machine");
  const std::string signature = fmt::format("a communicator of {} ranks", size);
  for (int peer = 0; peer < size; ++peer) {
    post(peer, greeting, signature, card);
    await(peer, greeting, signature);
  }
}

bool Communicator::connect() {
  if (!can_end()) return false;
  std::map<std::string, int> owners;
  for (const Awaited& awaited : std::exchange(awaited_, {})) {
    const auto [owner, is_new] = owners.emplace(find(awaited)->data, awaited.peer);
    if (!is_new) {
      raise(ncclInvalidUsage,
            fmt::format("ranks {} and {} are both on {}", owner->second, awaited.peer, owner->first));
    }
  }
  return true;
}

const std::optional<Refusal<ncclResult_t>>& Communicator::progress() {
  if (!mesh_) return error_;
  std::vector<std::pair<int, Probe>> probes;
  for (const auto& [from, bytes] : mesh_->pump()) {
    if (from >= size()) continue;
    const auto channel = static_cast<Channel>(bytes[0]);
    const size_t line_end = bytes.find('\n', 1);
    if (channel == probe) {
      std::memcpy(&probes.emplace_back(from, Probe{}).second, &bytes[line_end + 1], sizeof(Probe));
    } else {
      peers_[from].inbox[channel].push_back({bytes.substr(1, line_end - 1), bytes.substr(line_end + 1)});
    }
  }
  for (const Awaited& awaited : awaited_) {
    const Letter* letter = find(awaited);
    if (letter == nullptr && mesh_->has_lost(awaited.peer))
      raise(ncclRemoteError, fmt::format("rank {} has closed its connection", awaited.peer));
    if (letter != nullptr && letter->signature != awaited.signature) {
      raise(ncclInvalidUsage, fmt::format("rank {} has {}, but rank {} has {}", rank_, awaited.signature,
                                          awaited.peer, letter->signature));
    }
  }
  for (const auto& [from, got] : probes) pass_on(from, got);
  return error_;
}

void Communicator::say_farewell() {
  for (int peer = 0; mesh_ && peer < size(); ++peer) post(peer, farewell, "", "");
}

bool Communicator::have_all_left() {
  progress();
  for (int peer = 0; mesh_ && peer < size(); ++peer) {
    if (peers_[peer].inbox[farewell].empty() && !mesh_->has_lost(peer)) return false;
  }
  return true;
}

void Communicator::begin(const Group& group) {
  if (!mesh_) return;
  for (const Operation& operation : group) {
    const std::string signature = operation.signature();
    const std::string data = operation.read(rank_, size());
    if (operation.is_collective()) {
      for (int peer = 0; peer < size(); ++peer) {
        post(peer, collective, signature, data);
        await(peer, collective, signature);
      }
    } else {
      const bool sends = operation.kind == Kind::send;
      post(operation.peer, sends ? sending : receiving, signature, data);
      await(operation.peer, sends ? receiving : sending, signature);
    }
  }
  send_probes({rank_, 0, ++groups_begun_, 0, 0});
}

bool Communicator::can_end() {
  if (!mesh_) return true;
  return !progress() && mesh_->is_flushed() &&
         std::ranges::all_of(awaited_, [&](const Awaited& awaited) { return find(awaited) != nullptr; });
}

void Communicator::end(const Group& group) {
  if (!mesh_) {
    for (const Operation& operation : group) operation.spoil(size());
    return;
  }
  auto awaited = awaited_.begin();
  for (const Operation& operation : group) {
    std::vector<std::string> parts(operation.is_collective() ? size() : 1);
    for (std::string& part : parts) {
      Peer& peer = peers_[awaited->peer];
      part = std::move(peer.inbox[awaited->channel].front().data);
      peer.inbox[awaited->channel].pop_front();
      ++peer.taken[awaited->channel];
      ++awaited;
    }
    operation.write(rank_, parts);
  }
  awaited_.clear();
}

void Communicator::post(int to, Channel channel, const std::string& signature, const std::string& data) {
  if (channel != probe) ++peers_[to].posted[channel];
  mesh_->post(to, static_cast<char>(channel) + signature + '\n' + data);
}

void Communicator::await(int peer, Channel channel, const std::string& signature) {
  const size_t place = std::ranges::count_if(
      awaited_, [&](const Awaited& other) { return other.peer == peer && other.channel == channel; });
  awaited_.push_back({peer, channel, place, signature});
}

const Communicator::Letter* Communicator::find(const Awaited& awaited) const {
  const std::deque<Letter>& inbox = peers_[awaited.peer].inbox[awaited.channel];
  return awaited.place < inbox.size() ? &inbox[awaited.place] : nullptr;
}

void Communicator::send_probes(Probe sent) {
  for (const Awaited& awaited : awaited_) {
    if (find(awaited) != nullptr) continue;
    sent.channel = awaited.channel;
    sent.number = peers_[awaited.peer].taken[awaited.channel] + static_cast<int64_t>(awaited.place);
    post(awaited.peer, probe, "", std::string(reinterpret_cast<const char*>(&sent), sizeof sent));
  }
}

void Communicator::pass_on(int from, Probe got) {
  // Its sender is held up only if the letter that it waits for must wait for the running group.
  if (peers_[from].posted[got.channel] > got.number || awaited_.empty()) return;
  if (got.origin != rank_) {
    if (++got.hops < size()) send_probes(got);
  } else if (got.group == groups_begun_) {
    raise(ncclInvalidUsage, fmt::format("deadlock: {} ranks wait for each other, rank {} with {}",
                                        got.hops + 1, rank_, awaited_.front().signature));
  }
}

void Communicator::raise(ncclResult_t status, const std::string& reason) {
  if (!error_) error_ = {status, reason};
}

}  // namespace emulator::nccl
