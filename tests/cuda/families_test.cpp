// Every family of ready-made models on the GPU: a miniature against the CPU, and the real ones at full size.
#include <cmath>
#include <cstdlib>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda_emulator/emulator.h"
#include "wick/ops/attention.h"

namespace wick::nn::models {

using Rows = std::vector<ModelInfo>();

namespace family {
Rows WICK_MODEL_FAMILIES;
}

/// Models of a family's own blocks, with so few channels that the emulator can train them.
namespace miniature {
Rows WICK_MODEL_FAMILIES;
}

void PrintTo(const ModelInfo& info, std::ostream* stream) { *stream << info.name; }

}  // namespace wick::nn::models

namespace wick::test {
namespace {

using nn::models::Model;
using nn::models::ModelInfo;

constexpr bool is_emulated = !WICK_TEST_ON_GPU;
constexpr int64_t classes = 4;

Tensor loss_of(Model& model, const Tensor& x, const Tensor& y) {
  return model.training_loss(model(x), [&](const Tensor& logits) { return cross_entropy(logits, y); });
}

double norm(const Tensor& x) { return std::sqrt((x * x).sum().item()); }

struct Outcome {
  StateDict first_gradients;
  std::vector<double> losses;

  Tensor all_gradients() const {
    std::vector<Tensor> parts;
    for (const auto& [name, gradient] : first_gradients) parts.push_back(flatten(gradient));
    return cat(parts);
  }
};

/// A plain step, one that makes the graph, and a steady one.
constexpr int steps = 3;

/// Of all that the emulator has counted since its counters were reset.
void expect_one_launch() {
  if constexpr (is_emulated) {
    const emulator::Counters counters = emulator::counters();
    EXPECT_EQ(counters.graph_launches, 1);
    EXPECT_EQ(counters.graph_instantiations, 0);
    EXPECT_EQ(counters.work_outside_graphs, 0);
    // Without the cache, each tensor is allocated and freed.
    if (std::getenv("WICK_NO_CACHE") != nullptr) return;
    EXPECT_EQ(counters.device_allocations + counters.pinned_allocations, 0);
    EXPECT_EQ(counters.host_synchronisations, 0);
  }
}

/// From the same weights, and with the same random masks, on any device. `gain` multiplies the images.
Outcome train(const ModelInfo& info, Device device, bool mixed, double gain = 1) {
  manual_seed(0);
  const std::unique_ptr<Model> model = info.make(classes, info.crop_size);
  // A head of zeros or a tiny layer scale would hide what lies before it.
  for (const Tensor& parameter : model->parameters()) parameter.detach().add_(randn(parameter.shape()), 0.1);
  model->to(device);
  optim::SGD sgd(model->parameters(), {.lr = 0.01, .momentum = 0.9});
  const auto [x, y] = striped_batch({4, 3, info.crop_size, info.crop_size}, classes, 0, device);
  auto step = capture([&](const Tensor& images, const Tensor& labels) {
    Tensor loss = loss_of(*model, images * gain, labels);
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss;
  });

  const Autocast autocast(mixed);
  Outcome outcome;
  for (int i = 0; i < steps; ++i) {
    if constexpr (is_emulated) emulator::reset_counters();
    const Tensor loss = step(x, y);
    if (device.is_cuda() && i == steps - 1) expect_one_launch();
    outcome.losses.push_back(loss.item());
    if (i > 0) continue;
    for (const auto& [name, parameter] : model->named_parameters())
      outcome.first_gradients.set(name, parameter.grad().to(Device::cpu()).clone());
  }
  return outcome;
}

struct Miniature : GpuTest, testing::WithParamInterface<ModelInfo> {};

TEST_P(Miniature, TrainsAsOnTheCpuWithOneLaunchAStep) {
  cuda::settings().conv_tf32 = false;
  const Outcome exact = train(GetParam(), Device::cpu(), false);
  const Outcome single = train(GetParam(), gpu, false);
  const Tensor gradients = exact.all_gradients();
  // Some gradients are zero but for rounding, such as that of a bias before a batch norm.
  const double typical = norm(gradients) / std::sqrt(exact.first_gradients.size());
  for (const auto& [name, gradient] : exact.first_gradients)
    EXPECT_LT(norm(single.first_gradients.at(name) - gradient), 1e-4 * (norm(gradient) + typical)) << name;
  for (int i = 0; i < steps; ++i) EXPECT_NEAR(single.losses[i] / exact.losses[i], 1, 1e-4) << "step " << i;
  EXPECT_NE(single.losses.back(), single.losses.front());

  const Outcome mixed_on_cpu = train(GetParam(), Device::cpu(), true);
  const Outcome mixed = train(GetParam(), gpu, true);
  const auto error_of = [&](const Outcome& outcome) {
    return norm(outcome.all_gradients() - gradients) / norm(gradients);
  };
  // Rounding flips ReLUs and maxima, and in so small a model one flip can be most of the error. So the
  // measure is the most that bfloat16 costs the CPU, over gains that are too near 1 to change anything but
  // the rounding.
  double cpus_error = error_of(mixed_on_cpu);
  const auto allowed = [&] { return 2 * cpus_error + tolerance(DType::bfloat16); };
  for (int draw = 1; draw <= 16 && error_of(mixed) >= allowed(); ++draw)
    cpus_error = std::max(cpus_error, error_of(train(GetParam(), Device::cpu(), true, 1 + draw / 8192.0)));
  EXPECT_LT(error_of(mixed), allowed());
  EXPECT_NEAR(mixed.losses.front() / mixed_on_cpu.losses.front(), 1, tolerance(DType::bfloat16));
  EXPECT_NE(mixed.losses.front(), single.losses.front());
  EXPECT_TRUE(std::isfinite(mixed.losses.back()));
}

std::vector<ModelInfo> miniatures() {
  using namespace nn::models::miniature;
  std::vector<ModelInfo> all;
  for (nn::models::Rows* const rows : {WICK_MODEL_FAMILIES})
    std::ranges::move(rows(), std::back_inserter(all));
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Miniature, testing::ValuesIn(miniatures()), testing::PrintToStringParamName());

struct FullSize : GpuTest, testing::WithParamInterface<ModelInfo> {
  FullSize() {
    if constexpr (is_emulated) emulator::configure({.capacity = int64_t{1} << 42, .plan_only = true});
  }
  ~FullSize() override {
    empty_cache(gpu);
    if constexpr (is_emulated) emulator::reset();
  }
};

bool takes_all_models() { return std::getenv("WICK_ALL_MODELS") != nullptr; }

/// Attention without a mask goes to cuDNN in bfloat16, outside the deterministic mode. Where cuDNN has no
/// plan it is composed without a word, so only the calls can tell.
void expect_fused_attention(Model& model, const Tensor& x) {
  const graph::Graph ops = nn::record(model, x);
  cuda::settings() = {};
  for (const graph::Node& node : ops.nodes) {
    if (node.op != "scaled_dot_product_attention" || node.inputs.at(3)) continue;
    const Shape& heads = ops.values[*node.inputs[0]].shape;
    const Tensor packed = randn({heads[0], heads[2], 3, heads[1], heads[3]}, {DType::bfloat16, gpu});
    std::vector<Tensor> in = packed.transpose(1, 3).unbind(2);
    for (const Tensor& part : in) part.requires_grad_();
    if constexpr (is_emulated) emulator::reset_counters();
    const Tensor y = scaled_dot_product_attention(in[0], in[1], in[2]);
    const std::vector<Tensor> gradients = autograd::grad(y, in, {.grad_output = y.detach()});
    if constexpr (is_emulated) {
      EXPECT_EQ(emulator::counters().library_calls, 2) << node.layer;
      EXPECT_EQ(emulator::counters().kernel_launches, 0) << node.layer;
    }
    EXPECT_TRUE(std::isfinite(stack(gradients).sum().item())) << node.layer;
  }
}

// An op throws if cuDNN has no plan for it, and the deterministic mode has the fewest engines to choose from.
// The emulator computes nothing here, so it can take the batch of the benchmarks.
TEST_P(FullSize, RunsBothWaysInEachPrecision) {
  const ModelInfo& info = GetParam();
  const std::unique_ptr<Model> model = nn::models::create(info.name, 1000);
  model->to(gpu);
  const int64_t batch = is_emulated ? 256 : 4;
  const Tensor x = randn({batch, info.crop_size, info.crop_size, 3}, {.device = gpu}).permute({0, 3, 1, 2});
  const Tensor y = zeros({batch}, {DType::int64, gpu});
  for (const std::string_view precision : {"fp32", "tf32", "bf16"}) {
    SCOPED_TRACE(precision);
    cuda::settings().conv_tf32 = precision == "tf32";
    const Autocast autocast(precision == "bf16");
    model->zero_grad();
    loss_of(*model, x, y).backward();
    Tensor sum = zeros({}, {.device = gpu});
    for (const auto& [name, parameter] : model->named_parameters()) {
      ASSERT_TRUE(parameter.grad().defined()) << name;
      sum = sum + parameter.grad().sum();
    }
    EXPECT_TRUE(std::isfinite(sum.item()));
  }
  // cuDNN compiles a kernel for each shape, which takes seconds.
  if (takes_all_models()) expect_fused_attention(*model, x);
}

/// The first of each family, or every model if WICK_ALL_MODELS is set.
std::vector<ModelInfo> full_size_models() {
  using namespace nn::models::family;
  std::vector<ModelInfo> chosen;
  for (nn::models::Rows* const rows_of_family : {WICK_MODEL_FAMILIES}) {
    std::vector<ModelInfo> rows = rows_of_family();
    if (!takes_all_models()) rows.resize(1);
    std::ranges::move(rows, std::back_inserter(chosen));
  }
  return chosen;
}

INSTANTIATE_TEST_SUITE_P(, FullSize, testing::ValuesIn(full_size_models()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace wick::test
