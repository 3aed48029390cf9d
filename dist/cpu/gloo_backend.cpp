// The backend for CPU tensors.
#include <dlfcn.h>
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>

#include <csignal>

#include "wick/dist/cpu/gloo_context.h"
#include "wick/dist/cpu/work_queue.h"
#include "wick/dist/ring_all_reduce.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"

namespace wick::dist {
namespace {

/// A Gloo that was built with MPI loads UCX, which takes SIGHUP for its debugging, even under nohup. UCX can
/// put back what it found. This file is linked into every program that loads Gloo.
[[gnu::constructor]] void take_sighup_back_from_ucx() {
  void* const disable = dlsym(RTLD_DEFAULT, "ucs_debug_disable_signal");
  struct sigaction action{};
  sigaction(SIGHUP, nullptr, &action);
  Dl_info ucx{};
  Dl_info handler{};
  if (dladdr(disable, &ucx) != 0 && dladdr(reinterpret_cast<void*>(action.sa_handler), &handler) != 0 &&
      handler.dli_fbase == ucx.dli_fbase)
    reinterpret_cast<void (*)(int)>(disable)(SIGHUP);
}

size_t bytes_in(const Tensor& tensor) {
  return tensor.defined() ? static_cast<size_t>(tensor.numel() * element_size(tensor.dtype())) : 0;
}

class GlooBackend final : public Backend {
 public:
  explicit GlooBackend(const BackendSetup& setup)
      : placement_(setup.placement),
        context_(std::make_shared<GlooContext>(setup.placement)),
        queue_(setup, [this] { context_->interrupt(); }) {
    queue_.submit([&] { context_->connect(setup); }).wait();
  }

  Work submit(std::vector<Tensor> tensors, std::function<void()> task) override {
    return queue_.submit([tensors = std::move(tensors), task = std::move(task)] { task(); });
  }

  void set_fingerprint(uint64_t fingerprint) override { context_->set_fingerprint(fingerprint); }

  void all_reduce(const Tensor& tensor, ReduceOp op) override {
    if (tensor.numel() == 0) return;
    gloo::AllreduceOptions options(context_);
    visit_dtype(tensor.dtype(), [&]<class T>() { options.setOutput<T>(buffer(tensor)); });
    options.setReduceFunction(
        [op, dtype = tensor.dtype()](void* out, const void* a, const void* b, size_t count) {
          const auto wrap = [&](const void* data) {
            return from_blob(const_cast<void*>(data), {static_cast<int64_t>(count)}, {.dtype = dtype});
          };
          combine(op, wrap(a), wrap(b), wrap(out));
        });
    gloo::allreduce(options);
  }

  /// Gloo's own reduce-scatter works only in place, on buffers that are registered for good.
  void reduce_scatter(const Tensor& output, const Tensor& input, ReduceOp op) override {
    Ring(*this, placement_).reduce_scatter(output, input, op);
  }

  void broadcast(const Tensor& tensor, int64_t source) override {
    if (tensor.numel() == 0) return;
    gloo::BroadcastOptions options(context_);
    options.setOutput<std::byte>(buffer(tensor));
    options.setRoot(static_cast<int>(source));
    gloo::broadcast(options);
  }

  void all_gather(const Tensor& output, const Tensor& input) override {
    if (input.numel() == 0) return;
    gloo::AllgatherOptions options(context_);
    options.setInput<std::byte>(buffer(input));
    options.setOutput<std::byte>(buffer(output));
    gloo::allgather(options);
  }

  void exchange(const Tensor& sent, int64_t to, const Tensor& received, int64_t from) override {
    const auto incoming = bytes_in(received) > 0 ? buffer(received) : nullptr;
    const auto outgoing = bytes_in(sent) > 0 ? buffer(sent) : nullptr;
    if (incoming) incoming->recv(static_cast<int>(from), 0);
    if (outgoing) outgoing->send(static_cast<int>(to), 0);
    if (incoming) incoming->waitRecv();
    if (outgoing) outgoing->waitSend();
  }

  void abort(const std::string& reason) override { queue_.abort(reason); }

 private:
  std::unique_ptr<gloo::transport::UnboundBuffer> buffer(const Tensor& tensor) const {
    return context_->createUnboundBuffer(tensor.data_ptr(), bytes_in(tensor));
  }

  Placement placement_;
  std::shared_ptr<GlooContext> context_;
  WorkQueue queue_;
};

}  // namespace

std::unique_ptr<Backend> gloo_backend(const BackendSetup& setup) {
  return std::make_unique<GlooBackend>(setup);
}

}  // namespace wick::dist
