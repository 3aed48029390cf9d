// The processes of a job, and the collectives between them.
//
// Every rank must make the same collective calls in the same order, from one thread at a time, with tensors
// of the same shape, type and order in memory. CPU tensors go through Gloo and GPU tensors through NCCL.
// Collectives change their tensors in place, and autograd does not follow them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "wick/data/shard.h"
#include "wick/tensor/tensor.h"

namespace wick::dist {

enum class ReduceOp : uint8_t { sum, avg, min, max };

enum class Algorithm : uint8_t {
  automatic,  ///< The one that was measured faster; on GPUs, NCCL's own.
  ring,       ///< Wick's reduce-scatter and all-gather round a ring, which adds in a fixed order.
  engine,     ///< Gloo's or NCCL's own all-reduce.
};

struct CallOptions {
  /// Returns at once. Leave the tensors alone until the Work has been waited for.
  bool async_op = false;
};

struct ReductionOptions {
  ReduceOp op = ReduceOp::sum;
  bool async_op = false;
};

/// A collective that has been started.
class Work {
 public:
  /// This type is known only to Wick.
  struct State;

  /// Work that has already ended.
  Work() = default;
  explicit Work(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Throws if the job has failed. For GPU tensors it is the current stream that waits, and not the host.
  void wait() const;
  bool is_completed() const;

 private:
  std::shared_ptr<State> state_;
};

/// A handle, which copies share. The connections close when the last copy goes.
class World {
 public:
  /// This type is known only to Wick.
  struct State;

  /// A lone process, whatever launched it.
  explicit World(Device device = {});

  int64_t rank() const;
  int64_t size() const;
  /// These two count only the ranks on this machine.
  int64_t local_rank() const;
  int64_t local_size() const;
  /// This rank's GPU, or the CPU.
  Device device() const;
  data::Shard shard() const { return {rank(), size()}; }

  /// Every rank ends with the same bits.
  Work all_reduce(const Tensor& tensor, ReductionOptions options = {}) const;
  Work broadcast(const Tensor& tensor, int64_t src = 0, CallOptions options = {}) const;
  /// `output` gets every rank's `input`, one after another: it has size() times the elements.
  Work all_gather(const Tensor& output, const Tensor& input, CallOptions options = {}) const;
  /// `input` has size() times the elements of `output`. Rank r gets the reduction of every rank's r-th part.
  Work reduce_scatter(const Tensor& output, const Tensor& input, ReductionOptions options = {}) const;
  /// A rank's calls run in order, even asynchronous ones. So of two ranks that swap tensors, one sends first
  /// and the other receives first.
  Work send(const Tensor& tensor, int64_t dst, CallOptions options = {}) const;
  Work recv(const Tensor& tensor, int64_t src, CallOptions options = {}) const;
  /// The host waits until every rank has called it.
  Work barrier(CallOptions options = {}) const;

 private:
  explicit World(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

enum class DeviceChoice : uint8_t {
  automatic,  ///< A GPU if there is one.
  cpu,
  cuda,
};

struct InitOptions {
  DeviceChoice device = DeviceChoice::automatic;
  /// Seconds that a rank waits for the others, to join or in a collective, before the job fails.
  double timeout = 600;
  Algorithm all_reduce = Algorithm::automatic;
};

/// Joins the job that launched this process: spawn(), `wick launch`, torchrun, mpirun or srun. Without one,
/// the world is this process alone. It gives the rank its GPU, its share of the cores and its own dropout
/// masks.
[[nodiscard]] World init(const InitOptions& options = {});

/// Rank 0 goes through the scope first, and the others enter when it has left, however long that takes.
class RankZeroFirst {
 public:
  [[nodiscard]] explicit RankZeroFirst(World world);
  ~RankZeroFirst();
  RankZeroFirst(const RankZeroFirst&) = delete;
  RankZeroFirst& operator=(const RankZeroFirst&) = delete;

 private:
  World world_;
  int exceptions_before_;
};

}  // namespace wick::dist
