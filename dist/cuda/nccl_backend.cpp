// Collectives on a GPU. A task is queued by the thread that submits it, on the device's stream for
// collectives.
//
// NCCL's calls are never part of a graph. All ranks would have to record a call or none, and only a round
// trip could tell them which. NCCL also registers the buffers for each recording, with an exchange among the
// ranks' hosts, and older versions allocate and free device memory for it.
#include "wick/dist/cuda/watchdog.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda/collective_hooks.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/gpu.h"

namespace wick::dist {
namespace {

using cuda::Stream;

ncclDataType_t nccl_type(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::boolean:
    case DType::uint8: return ncclUint8;
    case DType::int64: return ncclInt64;
    case DType::bfloat16: return ncclBfloat16;
    case DType::float32: return ncclFloat32;
    case DType::float64: break;
  }
  return ncclFloat64;
}

ncclRedOp_t nccl_op(ReduceOp op) {
  if (op == ReduceOp::min) return ncclMin;
  return op == ReduceOp::max ? ncclMax : ncclSum;
}

bool has_elements(const Tensor& tensor) { return tensor.defined() && tensor.numel() > 0; }

class StreamWork final : public Work::State {
 public:
  StreamWork(std::shared_ptr<const Watchdog> watchdog, Device device, CompletionEvent end)
      : watchdog_(std::move(watchdog)), device_(device), end_(std::move(end)) {}

  void wait() override {
    watchdog_->check();
    cuda::between_graphs([&] { end_.block(Stream::current(device_)); });
  }

  bool is_completed() override {
    cuda::refuse_in_capture("ask whether a collective has ended");
    const bool has_happened = end_.has_happened();
    watchdog_->check();
    return has_happened;
  }

 private:
  std::shared_ptr<const Watchdog> watchdog_;
  Device device_;
  CompletionEvent end_;
};

class NcclBackend final : public Backend {
 public:
  NcclBackend(std::unique_ptr<Communicator> communicator, const BackendSetup& setup, Device device)
      : stream_(cuda::collective_stream(device)),
        raw_stream_(static_cast<cudaStream_t>(stream_.handle())),
        communicator_(std::move(communicator)),
        watchdog_(std::make_shared<Watchdog>(*communicator_, setup)) {}

  ~NcclBackend() override { watchdog_->close(); }
  NcclBackend(const NcclBackend&) = delete;
  NcclBackend& operator=(const NcclBackend&) = delete;

  Work submit(std::vector<Tensor> tensors, std::function<void()> task) override {
    std::shared_ptr<StreamWork> work;
    const auto queue = [&] {
      stream_.wait_stream(Stream::current(stream_.device()));
      for (const Tensor& tensor : tensors) {
        if (tensor.defined()) stream_.record_use(tensor);
      }
      const cuda::StreamGuard guard(stream_);
      task();
      CompletionEvent end(stream_);
      work = std::make_shared<StreamWork>(watchdog_, stream_.device(), end);
      return end;
    };
    cuda::between_graphs([&] {
      const std::lock_guard lock(one_task_);
      const cuda::Queue range("collective", stream_.device());
      watchdog_->watch(queue);
    });
    return Work(work);
  }

  void all_reduce(const Tensor& tensor, ReduceOp op) override {
    if (!has_elements(tensor)) return;
    communicator_->enqueue("ncclAllReduce", [&](ncclComm_t handle) {
      return ncclAllReduce(borrow_address(tensor), borrow_address(tensor), tensor.numel(), nccl_type(tensor),
                           nccl_op(op), handle, raw_stream_);
    });
  }

  void reduce_scatter(const Tensor& output, const Tensor& input, ReduceOp op) override {
    if (!has_elements(output)) return;
    communicator_->enqueue("ncclReduceScatter", [&](ncclComm_t handle) {
      return ncclReduceScatter(borrow_address(input), borrow_address(output), output.numel(),
                               nccl_type(input), nccl_op(op), handle, raw_stream_);
    });
  }

  void broadcast(const Tensor& tensor, int64_t source) override {
    if (!has_elements(tensor)) return;
    communicator_->enqueue("ncclBroadcast", [&](ncclComm_t handle) {
      return ncclBroadcast(borrow_address(tensor), borrow_address(tensor), tensor.numel(), nccl_type(tensor),
                           static_cast<int>(source), handle, raw_stream_);
    });
  }

  void all_gather(const Tensor& output, const Tensor& input) override {
    if (!has_elements(input)) return;
    communicator_->enqueue("ncclAllGather", [&](ncclComm_t handle) {
      return ncclAllGather(borrow_address(input), borrow_address(output), input.numel(), nccl_type(input),
                           handle, raw_stream_);
    });
  }

  void exchange(const Tensor& sent, int64_t to, const Tensor& received, int64_t from) override {
    if (!has_elements(sent) && !has_elements(received)) return;
    communicator_->enqueue("ncclSend and ncclRecv", [&](ncclComm_t handle) {
      // The group's end reports the errors of the calls in it.
      ncclGroupStart();
      if (has_elements(sent))
        ncclSend(borrow_address(sent), sent.numel(), nccl_type(sent), static_cast<int>(to), handle,
                 raw_stream_);
      if (has_elements(received)) {
        ncclRecv(borrow_address(received), received.numel(), nccl_type(received), static_cast<int>(from),
                 handle, raw_stream_);
      }
      return ncclGroupEnd();
    });
  }

  void abort(const std::string& reason) override { watchdog_->abort(reason); }

 private:
  Stream stream_;
  cudaStream_t raw_stream_;
  std::unique_ptr<Communicator> communicator_;
  std::shared_ptr<Watchdog> watchdog_;
  std::mutex one_task_;
};

}  // namespace

std::unique_ptr<Backend> nccl_backend(const BackendSetup& setup, Device device) {
  auto communicator = std::make_unique<Communicator>(device, setup.timeout);
  communicator->connect(setup);
  return std::make_unique<NcclBackend>(std::move(communicator), setup, device);
}

}  // namespace wick::dist
