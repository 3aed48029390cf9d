// One rank's end of a communicator. A group of calls runs as two pieces of work: the first sends each peer
// what it needs, and the second is ready when each has answered. After an error that is never, until an
// abort.
#pragma once

#include <array>
#include <deque>
#include <optional>

#include "tests/cuda_emulator/nccl/mesh.h"
#include "tests/cuda_emulator/nccl/operation.h"
#include "tests/cuda_emulator/state.h"

namespace emulator::nccl {

using Group = std::vector<Operation>;

class Communicator {
 public:
  /// For the current device.
  Communicator(const std::string& name, int rank, int size);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(peers_.size()); }
  int device() const { return device_; }

  /// Whether every rank has joined.
  bool connect();
  /// Moves messages, and returns the first error so far.
  const std::optional<Refusal<ncclResult_t>>& progress();
  void abort() { mesh_.reset(); }
  void say_farewell();
  /// Whether every rank has said farewell or is gone. After an abort it is true at once.
  bool have_all_left();

  bool can_begin() const { return !mesh_ || awaited_.empty(); }
  void begin(const Group& group);
  bool can_end();
  void end(const Group& group);

 private:
  /// Messages keep their order within a channel. A receive announces itself, and its send waits for that.
  enum Channel : uint8_t { greeting, farewell, collective, sending, receiving, probe };
  struct Letter {
    std::string signature;
    std::string data;
  };
  struct Peer {
    std::array<std::deque<Letter>, probe> inbox;
    std::array<int64_t, probe> posted{};
    std::array<int64_t, probe> taken{};
  };
  struct Awaited {
    int peer;
    Channel channel;
    /// Its place in the inbox.
    size_t place;
    std::string signature;
  };
  /// It goes from each waiting rank to those that it waits for. One that comes home has found a deadlock.
  struct Probe {
    int origin;
    int hops;
    int64_t group;
    int64_t channel;
    int64_t number;
  };

  void post(int to, Channel channel, const std::string& signature, const std::string& data);
  void await(int peer, Channel channel, const std::string& signature);
  const Letter* find(const Awaited& awaited) const;
  void send_probes(Probe sent);
  void pass_on(int from, Probe got);
  void raise(ncclResult_t status, const std::string& reason);

  int rank_;
  int device_ = current_device();
  /// Empty once aborted.
  std::optional<Mesh> mesh_;
  std::vector<Peer> peers_;
  /// What the running group needs, in the order of its calls.
  std::vector<Awaited> awaited_;
  int64_t groups_begun_ = 0;
  std::optional<Refusal<ncclResult_t>> error_;
};

}  // namespace emulator::nccl
