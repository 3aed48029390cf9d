// Gloo's connections between all ranks, with two things that Gloo lacks: any wait can be interrupted, and
// data passes only between ranks that agree on what they are doing.
#pragma once

#include <gloo/context.h>

#include <mutex>
#include <optional>

#include "wick/dist/backend.h"

namespace wick::dist {

/// One thread uses it, and any may interrupt it.
class GlooContext : public gloo::Context {
 public:
  explicit GlooContext(const Placement& place);

  /// Gloo listens only until this returns. It can take a stray connection for the other rank's, so
  /// if one rank finds a connection bad, all start again at new addresses.
  void connect(const BackendSetup& setup);
  /// A send and a receive match only if they were posted under the same fingerprint.
  void set_fingerprint(uint64_t fingerprint) { fingerprint_ = fingerprint; }
  /// Makes the present wait and all later ones throw, and drops the connections.
  void interrupt();

 private:
  class Buffer;
  class Transport;

  /// Makes a new address for each other rank, and returns them, one after another.
  std::string listen(const BackendSetup& setup);
  /// `addresses` has what each rank's listen() returned.
  void connect_pairs(const std::vector<std::string>& addresses);
  /// Only a transfer shows that the far end of a connection is a rank.
  void greet();
  /// Returns the same on all ranks: the first trouble that any of them had.
  std::optional<std::string> try_to_connect(const BackendSetup& setup, int attempt);

  std::string own_addresses_;
  /// The pairs of failed attempts. Gloo calls one whose connection comes late, even if it has been destroyed.
  std::vector<std::shared_ptr<gloo::transport::Context>> abandoned_;
  uint64_t fingerprint_ = 0;
  std::mutex mutex_;
  gloo::transport::UnboundBuffer* awaited_ = nullptr;
  bool is_interrupted_ = false;
};

}  // namespace wick::dist
