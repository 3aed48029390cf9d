// What a library of collectives does for a World: Gloo on the CPU, NCCL on a GPU.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "wick/dist/rendezvous/rendezvous.h"
#include "wick/dist/world.h"

namespace wick::dist {

struct Work::State {
  State() = default;
  virtual ~State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  virtual void wait() = 0;
  virtual bool is_completed() = 0;
};

/// Tasks run in order on the backend's own queue: a thread for Gloo, a stream for NCCL. Only a task may call
/// the collectives. Their tensors are contiguous, 1-D, on the backend's device and may be empty.
class Backend {
 public:
  Backend() = default;
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  /// `task` sees what the caller has written or queued so far, and whatever it does to tensors happens on
  /// that queue. `tensors` are those that it uses but did not make; their memory stays theirs until it has
  /// ended.
  virtual Work submit(std::vector<Tensor> tensors, std::function<void()> task) = 0;

  /// Names what the task is about to do. Gloo's backend then passes no data between ranks whose fingerprints
  /// differ.
  virtual void set_fingerprint(uint64_t /*fingerprint*/) {}

  /// `op` is never avg, nor sum for bools.
  virtual void all_reduce(const Tensor& tensor, ReduceOp op) = 0;
  virtual void reduce_scatter(const Tensor& output, const Tensor& input, ReduceOp op) = 0;
  virtual void broadcast(const Tensor& tensor, int64_t source) = 0;
  virtual void all_gather(const Tensor& output, const Tensor& input) = 0;
  /// Sends and receives at once, so that a ring cannot deadlock. Either tensor may be undefined.
  virtual void exchange(const Tensor& sent, int64_t to, const Tensor& received, int64_t from) = 0;

  /// Ends all work, now and later, with an error. Any thread may call it.
  virtual void abort(const std::string& reason) = 0;
};

struct BackendSetup {
  Placement placement;
  /// The backend finds the other ranks there, and uses it only while it is being made.
  Store& store;
  Seconds timeout;
  /// Tells the job what this rank saw go wrong, and returns the job's first cause, which names the rank at
  /// fault. Any thread may call it. A backend throws that cause.
  std::function<std::string(const std::string& symptom)> diagnose;
  // Nothing can abort a backend before it exists, so whatever it waits for until then goes through these.
  std::function<void()> throw_if_failed;
  /// The value in the store, once a rank has posted it.
  std::function<std::string(const std::string& key)> await;
};

/// Where the other ranks can reach this one: a local job keeps to loopback.
inline std::string own_address(const Placement& placement, const Store& store) {
  return placement.local_size == placement.size ? "127.0.0.1" : store.local_address();
}

/// Every rank makes its backend at the same time. Each throws, saying so, in a build without its library.
std::unique_ptr<Backend> gloo_backend(const BackendSetup& setup);
std::unique_ptr<Backend> nccl_backend(const BackendSetup& setup, Device device);

}  // namespace wick::dist
