// The collectives: their checks, and bringing any tensor into the flat form that a backend takes.
#include "wick/dist/world.h"

#include <algorithm>

#include "wick/base/trace.h"
#include "wick/dist/process_group.h"
#include "wick/dist/ring_all_reduce.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::dist {
namespace {

using Kind = CollectiveCall::Kind;

/// What Algorithm::automatic stands for. bench/dist measures both on the CPU.
Algorithm automatic_algorithm(const Tensor& tensor) {
  return tensor.device().is_cpu() ? Algorithm::ring : Algorithm::engine;
}

/// What a backend does in place of `op`, which finish_reduction() completes.
ReduceOp backend_op(ReduceOp op, DType dtype) {
  if (op == ReduceOp::sum && dtype == DType::boolean) return ReduceOp::max;
  return op == ReduceOp::avg ? ReduceOp::sum : op;
}

/// A tensor's role in a call, with the order of dimensions in which its elements travel.
struct Payload {
  enum Use : uint8_t { read, written, both };

  Payload() = default;
  Payload(const Tensor& whole, const Shape& travel_order, Use how)
      : tensor(view::alias(whole)), order(travel_order), use(how) {}
  Payload(const Tensor& whole, Use how) : Payload(whole, dim_order(whole), how) {}

  /// The tensor itself if it is dense in that order, and otherwise a stand-in.
  Tensor dense() const {
    if (use != written || has_strides(tensor, dense_strides(tensor.shape(), order)))
      return in_order(tensor, order);
    return allocate(tensor.shape(), order, tensor.dtype(), tensor.device());
  }

  Tensor tensor;
  Shape order;
  Use use = read;
};

Tensor flat(const Tensor& dense) { return view::strided(dense, {dense.numel()}, {1}); }

/// A function that gets the flat forms of the payloads.
using Step = std::function<void(Backend& backend, const Tensor& main, const Tensor& input)>;

Step reduction(const char* name, Algorithm algorithm, ReduceOp op, const Placement& place) {
  return [name, algorithm, op, place](Backend& backend, const Tensor& values, const Tensor&) {
    const trace::Span span(name);
    if (algorithm == Algorithm::ring) return Ring(backend, place).all_reduce(values, op);
    backend.all_reduce(values, backend_op(op, values.dtype()));
    finish_reduction(op, values, place.size);
  };
}

/// Only `main` may be written.
Work start(World::State& world, const CollectiveCall& call, const Payload& main, const Payload& input,
           Step step) {
  Monitor& monitor = world.group->monitor();
  const uint64_t fingerprint = monitor.record(call);
  Backend& backend = world.group->backend(main.tensor.device());
  std::vector<Tensor> tensors{main.tensor};
  if (input.tensor.defined()) tensors.push_back(input.tensor);
  auto task = [&backend, fingerprint, main, input, step = std::move(step)] {
    const Tensor dense = main.dense();
    backend.set_fingerprint(fingerprint);
    step(backend, flat(dense), input.tensor.defined() ? flat(input.dense()) : Tensor());
    if (main.use != Payload::read && !is_same(dense, main.tensor)) copy_into(main.tensor, dense);
  };
  return backend.submit(std::move(tensors), std::move(task));
}

Work wait_unless_async(const Work& work, bool async_op) {
  if (async_op) return work;
  work.wait();
  return {};
}

CollectiveCall call_on(const Payload& payload, CollectiveCall call) {
  call.set_tensor(payload.tensor, payload.order);
  return call;
}

void check_outside_scope(std::string_view op, const World::State& world) {
  if (!world.open_scopes.empty())
    fail(op,
         "it was called inside RankZeroFirst, but the ranks are never there together: call it afterwards");
}

void check_tensor(std::string_view op, const World::State& world, Argument argument) {
  check_outside_scope(op, world);
  check_defined(op, argument);
  const Device device = argument.tensor.device();
  if (world.group && device.is_cuda() && device != world.device)
    fail(op, "{} is on {}, but this rank's device is {}", argument.name, device, world.device);
}

void begin_writing(std::string_view op, const Tensor& tensor) {
  const NoGrad no_grad;
  begin_in_place(op, tensor);
}

void check_op(std::string_view op, ReduceOp reduction, DType dtype) {
  if (reduction == ReduceOp::avg && !is_floating(dtype))
    fail(op, "the tensor is {}, but avg expects a floating type: use sum, and divide", dtype);
}

void check_rank(std::string_view op, const World::State& world, std::string_view name, int64_t rank) {
  if (rank < 0 || rank >= world.placement.size)
    fail(op, "{} is {}, but the ranks are 0 to {}", name, rank, world.placement.size - 1);
}

void check_partner(std::string_view op, const World::State& world, std::string_view name, int64_t rank) {
  check_rank(op, world, name, rank);
  if (rank == world.placement.rank) fail(op, "{} is {}, which is this rank, but expects another", name, rank);
}

void check_parts(std::string_view op, const World::State& world, Argument whole, Argument part) {
  check_tensor(op, world, whole);
  check_tensor(op, world, part);
  check_same_device(op, {whole, part});
  check_same_dtype(op, {whole, part});
  if (whole.tensor.numel() != part.tensor.numel() * world.placement.size) {
    fail(op, "{} {} has {} elements, but expects {} times the {} of {} {}", whole.name, whole.tensor.shape(),
         whole.tensor.numel(), world.placement.size, part.tensor.numel(), part.name, part.tensor.shape());
  }
}

/// Parts that are stacked along their slowest dimension can travel as they lie. Others go in row-major order.
Shape travel_order(const Tensor& tensor, const Tensor& whole, const Tensor& part) {
  const Shape order = dim_order(part);
  const bool is_stack = part.dim() > 0 && whole.dim() == part.dim() && order[0] == 0 &&
                        std::equal(part.shape().begin() + 1, part.shape().end(), whole.shape().begin() + 1);
  return is_stack ? order : dim_order(MemoryFormat::contiguous, tensor.dim());
}

Tensor apart_from(const Tensor& output, const Tensor& input) {
  return impl(output).storage == impl(input).storage ? copy_of(input) : input;
}

/// All that a lone process has to do to gather or scatter.
Work copy_elements(const Tensor& output, const Tensor& input) {
  copy_into(output, view::reshape(apart_from(output, input), output.shape()));
  return {};
}

/// A GPU's work, for which the host waits as well.
struct HostWait final : Work::State {
  HostWait(Work queued, Device gpu) : work(std::move(queued)), device(gpu) {}
  void wait() override {
    work.wait();
    cuda::Stream::current(device).synchronize();
    // The stream also drains when the job is aborted.
    work.wait();
  }
  bool is_completed() override { return work.is_completed(); }

  Work work;
  Device device;
};

}  // namespace

void Work::wait() const {
  if (state_) state_->wait();
}

bool Work::is_completed() const { return !state_ || state_->is_completed(); }

World::World(Device device) : state_(std::make_shared<State>()) {
  require_available(device);
  state_->device = device;
}

int64_t World::rank() const { return state_->placement.rank; }
int64_t World::size() const { return state_->placement.size; }
int64_t World::local_rank() const { return state_->placement.local_rank; }
int64_t World::local_size() const { return state_->placement.local_size; }
Device World::device() const { return state_->device; }

Work World::all_reduce(const Tensor& tensor, ReductionOptions options) const {
  constexpr std::string_view name = "all_reduce";
  check_tensor(name, *state_, {"the tensor", tensor});
  check_op(name, options.op, tensor.dtype());
  begin_writing(name, tensor);
  if (!state_->group) return {};

  const Algorithm algorithm =
      state_->all_reduce == Algorithm::automatic ? automatic_algorithm(tensor) : state_->all_reduce;
  const Payload payload(tensor, Payload::both);
  const auto call = call_on(payload, {.kind = Kind::all_reduce, .op = options.op, .algorithm = algorithm});
  const Step step = reduction("all_reduce", algorithm, options.op, state_->placement);
  return wait_unless_async(start(*state_, call, payload, {}, step), options.async_op);
}

Work World::broadcast(const Tensor& tensor, int64_t src, CallOptions options) const {
  constexpr std::string_view name = "broadcast";
  check_tensor(name, *state_, {"the tensor", tensor});
  check_rank(name, *state_, "src", src);
  begin_writing(name, tensor);
  if (!state_->group) return {};

  const Payload payload(tensor, src == rank() ? Payload::read : Payload::written);
  const auto call = call_on(payload, {.kind = Kind::broadcast, .source = src});
  const auto step = [src](Backend& backend, const Tensor& values, const Tensor&) {
    backend.broadcast(values, src);
  };
  return wait_unless_async(start(*state_, call, payload, {}, step), options.async_op);
}

Work World::all_gather(const Tensor& output, const Tensor& input, CallOptions options) const {
  constexpr std::string_view name = "all_gather";
  check_parts(name, *state_, {"output", output}, {"input", input});
  begin_writing(name, output);
  if (!state_->group) return copy_elements(output, input);

  const Payload whole(output, travel_order(output, output, input), Payload::written);
  const Payload part(apart_from(output, input), travel_order(input, output, input), Payload::read);
  const auto call = call_on(part, {.kind = Kind::all_gather});
  const auto step = [](Backend& backend, const Tensor& to, const Tensor& from) {
    backend.all_gather(to, from);
  };
  return wait_unless_async(start(*state_, call, whole, part, step), options.async_op);
}

Work World::reduce_scatter(const Tensor& output, const Tensor& input, ReductionOptions options) const {
  constexpr std::string_view name = "reduce_scatter";
  check_parts(name, *state_, {"input", input}, {"output", output});
  check_op(name, options.op, input.dtype());
  begin_writing(name, output);
  if (!state_->group) return copy_elements(output, input);

  const Payload part(output, travel_order(output, input, output), Payload::written);
  const Payload whole(apart_from(output, input), travel_order(input, input, output), Payload::read);
  const auto call = call_on(part, {.kind = Kind::reduce_scatter, .op = options.op});
  const auto step = [op = options.op, ranks = size()](Backend& backend, const Tensor& to,
                                                      const Tensor& from) {
    backend.reduce_scatter(to, from, backend_op(op, to.dtype()));
    finish_reduction(op, to, ranks);
  };
  return wait_unless_async(start(*state_, call, part, whole, step), options.async_op);
}

Work World::send(const Tensor& tensor, int64_t dst, CallOptions options) const {
  check_tensor("send", *state_, {"the tensor", tensor});
  check_partner("send", *state_, "dst", dst);
  const Payload payload(tensor, Payload::read);
  const auto call = call_on(payload, {.kind = Kind::transfer, .source = rank(), .destination = dst});
  const auto step = [dst](Backend& backend, const Tensor& values, const Tensor&) {
    backend.exchange(values, dst, {}, dst);
  };
  return wait_unless_async(start(*state_, call, payload, {}, step), options.async_op);
}

Work World::recv(const Tensor& tensor, int64_t src, CallOptions options) const {
  check_tensor("recv", *state_, {"the tensor", tensor});
  check_partner("recv", *state_, "src", src);
  begin_writing("recv", tensor);
  const Payload payload(tensor, Payload::written);
  const auto call = call_on(payload, {.kind = Kind::transfer, .source = src, .destination = rank()});
  const auto step = [src](Backend& backend, const Tensor& values, const Tensor&) {
    backend.exchange({}, src, values, src);
  };
  return wait_unless_async(start(*state_, call, payload, {}, step), options.async_op);
}

Work World::barrier(CallOptions options) const {
  check_outside_scope("barrier", *state_);
  if (!state_->group) return {};

  const Payload token(zeros({1}, {.device = device()}), Payload::both);
  const Step step = reduction("barrier", automatic_algorithm(token.tensor), ReduceOp::sum, state_->placement);
  Work work = start(*state_, {.kind = Kind::barrier}, token, {}, step);
  if (device().is_cuda()) work = Work(std::make_shared<HostWait>(work, device()));
  return wait_unless_async(work, options.async_op);
}

}  // namespace wick::dist
