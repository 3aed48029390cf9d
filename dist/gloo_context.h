// Gloo's connections between all ranks, with two things that Gloo lacks: any wait can be interrupted, and
// data passes only between ranks that agree on what they are doing.
#pragma once

#include <gloo/rendezvous/context.h>

#include <mutex>

#include "wick/dist/engine.h"

namespace wick::dist {

/// One thread uses it, and any may interrupt it.
class GlooContext : public gloo::rendezvous::Context {
 public:
  explicit GlooContext(const Placement& place);

  /// Gloo listens only until this returns.
  void connect(const EngineSetup& setup);
  /// A send and a receive match only if they were posted under the same fingerprint.
  void set_fingerprint(uint64_t fingerprint) { fingerprint_ = fingerprint; }
  /// Makes the present wait and all later ones throw, and drops the connections.
  void interrupt();

 private:
  class Buffer;
  class Transport;

  uint64_t fingerprint_ = 0;
  std::mutex mutex_;
  gloo::transport::UnboundBuffer* awaited_ = nullptr;
  bool is_connected_ = false;
  bool is_interrupted_ = false;
};

}  // namespace wick::dist
