// Messages between the ranks of a communicator, over local sockets. No call blocks.
#pragma once

#include <string>
#include <vector>

namespace emulator::nccl {

class Mesh {
 public:
  struct Message {
    int from = 0;
    std::string bytes;
  };

  /// The ranks find each other by `name`.
  Mesh(std::string name, int rank, int size);
  ~Mesh();
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;

  void post(int to, const std::string& bytes);
  /// Connects, writes and reads as far as it can, and returns the messages that have come in whole.
  std::vector<Message> pump();
  bool is_flushed() const;
  /// Whether `peer` has closed its end. All that it sent has been returned by then.
  bool has_lost(int peer) const { return peers_[peer].is_lost; }

 private:
  /// A socket carries one direction.
  struct Peer {
    int socket = -1;
    std::string unsent;
    bool is_lost = false;
  };
  struct Inlet {
    int socket = -1;
    int from = -1;
    std::string unread = {};
  };

  void write_to(int rank);
  void read_from(Inlet& inlet, std::vector<Message>& messages);

  std::string name_;
  int rank_;
  int listener_;
  std::vector<Peer> peers_;
  std::vector<Inlet> inlets_;
};

}  // namespace emulator::nccl
