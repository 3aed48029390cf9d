#include "tests/dist/replicas.h"

#include "tests/support/fixture.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/cuda.h"

namespace wick::test {
namespace {

constexpr int64_t batch_size = 2;

template <class Compare>
void compare_all(const StateDict& actual, const StateDict& expected, const Compare& compare,
                 std::source_location where) {
  for (const auto& [name, tensor] : actual)
    report(expected.contains(name) ? "" : name + " is too many", where);
  for (const auto& [name, tensor] : expected) {
    SCOPED_TRACE(name);
    actual.contains(name) ? compare(actual.at(name), tensor, where) : report("it is missing", where);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Job& job) {
  return stream << (job.is_on_gpu ? "cuda_" : "cpu_") << job.ranks;
}

std::vector<Job> jobs(const std::vector<int64_t>& cpu_sizes, const std::vector<int64_t>& gpu_sizes) {
  std::vector<Job> all;
  for (const int64_t ranks : cpu_sizes) all.push_back({ranks});
  for (const int64_t ranks : gpu_sizes) {
    if (WICK_HAS_NCCL && cuda::device_count() > 0) all.push_back({ranks, true});
  }
  return all;
}

void JobSuite::launch(const RankBody& body) {
  const dist::DeviceChoice device = GetParam().is_on_gpu ? dist::DeviceChoice::cuda : dist::DeviceChoice::cpu;
  on_ranks(GetParam().ranks, {.device = device, .timeout = 60}, [&](dist::World& world) {
    cuda::settings() = {.conv_tf32 = false, .deterministic = true};
    body(world);
  });
}

TensorOptions reals(const dist::World& world) {
  return {.dtype = world.device().is_cpu() ? DType::float64 : DType::float32, .device = world.device()};
}

Net::Net(const dist::World& world, bool has_norm, uint64_t seed) : has_norm(has_norm) {
  const NoGrad no_grad;
  auto next = static_cast<uint32_t>(100 * seed);
  for (const Tensor& param : parameters()) param.copy_(pattern(param.shape(), ++next) / 6);
  to(*reals(world).dtype);
  to(world.device());
}

Tensor Net::forward(const Tensor& x, bool uses_extra) {
  Tensor y = stem(x, Activation::relu);
  for (int i = 0; i < 2; ++i) y = has_norm ? norm(block(y), y, Activation::relu) : relu(block(y) + y);
  y = y.mean({2, 3});
  return head(uses_extra ? extra(y) : y);
}

Samples part_of(const dist::World& world, int64_t step, int64_t rank) {
  const auto seed = static_cast<uint32_t>(1000 + step * world.size() + rank);
  return {pattern({batch_size, 2, 5, 5}, seed).to(*reals(world).dtype).to(world.device()),
          tensor({(step + rank) % 3, rank % 2}, {.device = world.device()})};
}

Samples joined(const dist::World& world, int64_t step) {
  Samples all = part_of(world, step, 0);
  for (int64_t rank = 1; rank < world.size(); ++rank) {
    const auto [x, y] = part_of(world, step, rank);
    all = {cat({all.x, x}), cat({all.y, y})};
  }
  return all;
}

Tensor own_loss(dist::DataParallel<Net>& model, const dist::World& world, int64_t step, bool uses_extra) {
  const auto [x, y] = part_of(world, step, world.rank());
  return cross_entropy(model(x, uses_extra), y);
}

Tensor mean_loss(Net& net, const dist::World& world, int64_t step, std::optional<int64_t> extra_rank) {
  const auto [x, y] = joined(world, step);
  if (!extra_rank) return cross_entropy(net.forward(x), y);
  if (*extra_rank < 0 || *extra_rank >= world.size()) return cross_entropy(net.forward(x, false), y);
  // The extra layer comes after the batch norm, so two passes have the same statistics.
  const Tensor is_extra = zeros({x.size(0), 1}, {.dtype = DType::boolean, .device = world.device()});
  is_extra.slice(0, *extra_rank * batch_size, (*extra_rank + 1) * batch_size).fill_(true);
  return cross_entropy(where(is_extra, net.forward(x), net.forward(x, false)), y);
}

StateDict gradients(const nn::Module& module) {
  StateDict grads;
  for (const auto& [name, param] : module.named_parameters()) {
    if (param.grad().defined()) grads.set(name, param.grad());
  }
  return grads;
}

void expect_all_close(const StateDict& actual, const StateDict& expected, std::source_location where) {
  compare_all(actual, expected, expect_close, where);
}

void expect_all_same(const StateDict& actual, const StateDict& expected, std::source_location where) {
  compare_all(actual, expected, expect_same, where);
}

void expect_same_on_all_ranks(const dist::World& world, const StateDict& tensors,
                              std::source_location where) {
  StateDict of_rank_0;
  for (const auto& [name, tensor] : tensors) {
    of_rank_0.set(name, tensor.detach().clone());
    world.broadcast(of_rank_0.at(name));
  }
  expect_all_same(tensors, of_rank_0, where);
}

void expect_reduced(const dist::World& world, const nn::Module& module, const nn::Module& reference,
                    std::source_location where) {
  expect_all_close(gradients(module), gradients(reference), where);
  expect_same_on_all_ranks(world, gradients(module), where);
}

}  // namespace wick::test
