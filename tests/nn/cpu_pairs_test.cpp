// The pairs of layers that the CPU runs as one op in training, against the layers in turn, which the fixtures
// hold to PyTorch.
#include <random>

#include "tests/nn/helpers.h"
#include "wick/autograd/node.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::test {
namespace {

using namespace nn;

bool is_made_by(std::string_view op, const Tensor& y) { return autograd::edge_of(y).node->name == op; }

/// Both ops need AVX2.
bool fuses() { return cpu::supports(cpu::Feature::avx2); }

Tensor whole_numbers(const Shape& shape) { return randint(-2, 3, shape).to(DType::float32); }

/// Small whole numbers keep every sum exact, so both ways must choose the same maxima, ties included.
void expect_pooled_as_in_turn(Sequential model, const Shape& shape, bool x_needs_gradient, bool is_mixed) {
  SCOPED_TRACE(testing::Message() << model << " on " << shape << (is_mixed ? " under Autocast" : ""));
  std::vector<Tensor> inputs = model.parameters();
  for (const Tensor& parameter : inputs) parameter.detach().copy_(whole_numbers(parameter.shape()));
  const Tensor x = whole_numbers(shape).contiguous(MemoryFormat::channels_last);
  if (x_needs_gradient) inputs.push_back(x.requires_grad_());
  const Autocast precision(is_mixed);
  const Tensor fused = model(x);
  EXPECT_EQ(is_made_by("conv_max_pool", fused), fuses());
  const Tensor plain = layer_by_layer(model, x);
  expect_same(fused, plain);
  const autograd::GradOptions upstream{.grad_output = whole_numbers(plain.shape()).to(plain.dtype()),
                                       .retain_graph = true};
  const std::vector<Tensor> expected = autograd::grad(plain, inputs, upstream);
  // The second use adds to each gradient.
  const std::vector<Tensor> twice = autograd::grad(fused + model(x), inputs, upstream);
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_close(autograd::grad(fused, {inputs[i]}, upstream)[0].to(plain.dtype()), expected[i]);
    expect_close(twice[i].to(plain.dtype()), 2 * expected[i]);
  }
}

TEST(ConvPoolPair, EqualsTheLayersInTurn) {
  std::mt19937 random(1);
  const auto from = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  for (int trial = 0; trial < 60; ++trial) {
    manual_seed(trial);
    const Threads threads(1 + trial % 3);
    const bool is_thin = trial % 2 == 0;
    const bool is_mixed = trial % 5 > 2;
    const int64_t channels = is_thin ? from(1, 4) : trial % 8 == 1 ? 32 : from(12, 31);
    const Conv2dOptions options{.stride = {from(1, 4) / 4 + 1, from(1, 4) / 4 + 1},
                                .padding = {from(0, 2), from(0, 3)},
                                .bias = trial % 7 > 1};
    Sequential model(Conv2d(channels, from(8, 70), 3, options));
    const int64_t relu_at = from(!is_thin && (is_mixed || channels == 32) ? 1 : 0, 2);
    if (relu_at == 1) model.append(ReLU());
    model.append(MaxPool2d(is_thin ? Size2d(2) : Size2d(from(2, 3), from(2, 3)),
                           {.stride = {from(2, 3), from(2, 3)}}));
    if (relu_at == 2) model.append(ReLU());
    const int64_t most_side = trial % 4 == 1 ? 8 : 40;
    expect_pooled_as_in_turn(std::move(model), {from(1, 7), channels, from(7, most_side), from(7, most_side)},
                             !is_thin && trial % 3 > 0, is_mixed);
  }
}

TEST(ConvPoolPair, KeepsNanAndInfinityAsTheLayersDo) {
  for (const int64_t channels : {1, 16}) {
    Sequential model(Conv2d(channels, 8, 3), ReLU(), MaxPool2d(2));
    for (const Tensor& parameter : model.parameters()) parameter.detach().fill_(1);
    const Tensor x = ones({3, channels, 12, 12});
    for (int64_t image = 0; const double bad : {NAN, INFINITY, -INFINITY})
      x.select(0, image++).select(0, 0).select(0, 5).select(0, 6).fill_(bad);
    expect_same(model(x), layer_by_layer(model, x));
  }
}

TEST(ConvPoolPair, NeverHoldsTheWholeResultOfALargeBatch) {
  const Threads one(1);
  for (const int64_t channels : {2, 16}) {
    Sequential model(Conv2d(channels, 64, 3), ReLU(), MaxPool2d(2));
    model.eval();
    const Tensor x = randn({61, channels, 20, 20}).contiguous(MemoryFormat::channels_last);
    reset_peak_memory_stats();
    const int64_t before = memory_stats().allocated;
    model(x).sum().backward();
    EXPECT_EQ(memory_stats().peak_allocated - before < int64_t{61} * 64 * 18 * 18 * 4, fuses());
  }
}

TEST(ConvPoolPair, LeavesAFirstLayerWhoseInputNeedsAGradient) {
  Sequential model(Conv2d(3, 8, 3), MaxPool2d(2));
  const Tensor x = randn({2, 3, 8, 8}).requires_grad_();
  expect_same(autograd::grad(model(x).sum(), {x})[0], autograd::grad(layer_by_layer(model, x).sum(), {x})[0]);
}

/// It has just enough results to be folded.
Tensor features() { return relu(randn({4, 8, 64, 52}) + randn({4, 1, 64, 52})); }

Sequential widening(Activation activation, const BatchNormOptions& options = {}) {
  manual_seed(1);
  Sequential model(Conv2d(8, 80, 1, {.bias = false}), BatchNorm2d(80, options));
  for (const Tensor& parameter : model[1].parameters()) parameter.detach().copy_(2 * randn({80}));
  if (activation == Activation::relu) model.append(ReLU());
  if (activation == Activation::relu6) model.append(nn::ReLU6());
  return model;
}

/// Runs both passes twice, so that the gradients add up, and compares all with the same model in float64.
template <class Make>
void expect_as_in_float64(const Make& make, const Tensor& input) {
  Tensor grad;
  const auto run = [&](DType dtype) {
    auto model = make();
    model.to(dtype);
    const Tensor x = input.to(dtype).detach().requires_grad_();
    StateDict results;
    for (int pass = 0; pass < 2; ++pass) {
      const Tensor y = model(x);
      EXPECT_EQ(is_made_by("conv_batch_norm", y), fuses() && dtype == DType::float32);
      if (!grad.defined()) {
        // No gradient goes where rounding could put a result on the other side of a kink.
        const Tensor sum = model[1](model[0](x)).detach();
        grad = (randn(sum.shape()) + (sum + 1) / 16) * (abs(sum) > 0.01) * (abs(sum - 6) > 0.01);
        return results;
      }
      y.backward(grad.to(dtype));
      results.set("y", y);
    }
    for (const auto& [name, buffer] : model.named_buffers()) results.set(name, buffer);
    for (const auto& [name, parameter] : model.named_parameters()) {
      if (parameter.requires_grad()) results.set(name, parameter.grad());
    }
    results.set("x", x.grad());
    return results;
  };
  run(DType::float64);
  const StateDict actual = run(DType::float32);
  for (const auto& [name, expected] : run(DType::float64)) {
    SCOPED_TRACE(name);
    expect_close(actual.at(name), expected);
  }
}

TEST(ConvNormPair, EqualsTheLayersInFloat64) {
  for (int threads = 1;
       const Activation activation : {Activation::none, Activation::relu, Activation::relu6}) {
    const Threads limit(threads++);
    expect_as_in_float64([&] { return widening(activation); }, features());
  }
}

TEST(ConvNormPair, LeavesOutWhatIsFrozenOrAbsent) {
  const auto frozen = [] {
    Sequential model = widening(Activation::relu, {.affine = false, .track_running_stats = false});
    model[0].requires_grad_(false);
    return model;
  };
  expect_as_in_float64(frozen, features());
}

TEST(ConvNormPair, RunsInTurnWhereAVarianceWouldCancel) {
  const Tensor x = features();
  const auto expect_in_turn = [](const Tensor& input) {
    Sequential model = widening(Activation::relu);
    Sequential twin = widening(Activation::relu);
    // Filter 0 takes the difference of the first two channels.
    for (Sequential* net : {&model, &twin}) {
      const Tensor filter = (*net)[0].parameters()[0].detach().select(0, 0).zero_();
      filter.select(0, 0).fill_(1);
      filter.select(0, 1).fill_(-1);
    }
    expect_same(model(input), layer_by_layer(twin, input));
    for (const auto& [name, buffer] : model.named_buffers()) expect_same(buffer, twin.state_dict().at(name));
  };
  expect_in_turn(x + 1000);
  expect_in_turn(ones_like(x));
  x.select(1, 1).copy_(x.select(1, 0) * 1.001);
  expect_in_turn(x);
  const Tensor spoilt = features();
  spoilt.select(0, 1).select(0, 2).select(0, 3).select(0, 4).fill_(NAN);
  expect_in_turn(spoilt);
}

TEST(ConvNormPair, TakesChannelsThatFillSeveralPanelsInPart) {
  const auto wide = [] {
    manual_seed(1);
    return Sequential(Conv2d(72, 168, 1, {.bias = false}), BatchNorm2d(168), ReLU());
  };
  expect_as_in_float64(wide, relu(randn({3, 72, 47, 45})));
}

TEST(ConvNormPair, NamesAnInputThatChangedBeforeTheBackwardPass) {
  const Tensor x = features().contiguous(MemoryFormat::channels_last);
  const Tensor loss = widening(Activation::relu)(x).sum();
  x.mul_(2);
  expect_error([&] { loss.backward(); }, "[4, 8, 64, 52]");
}

TEST(ConvNormPair, CountsABatchOnceInACheckpoint) {
  Sequential model = widening(Activation::relu);
  Sequential twin = widening(Activation::relu);
  const Tensor x = features();
  const Tensor y = checkpoint([&](const Tensor& input) { return model(input); }, x);
  const Tensor expected = twin(x);
  expect_same(autograd::grad((y * y).sum(), model.parameters())[0],
              autograd::grad((expected * expected).sum(), twin.parameters())[0]);
  for (const auto& [name, buffer] : model.named_buffers()) expect_same(buffer, twin.state_dict().at(name));
}

TEST(ConvNormPair, ServesABottleneckWithItsProjectionInLessMemory) {
  models::ResNet net = models::resnet50();
  auto& block = net.get_submodule<Layer>("layer1.0");
  const Tensor x = relu(randn({1, 64, 64, 64})).contiguous(MemoryFormat::channels_last).requires_grad_();
  std::vector<Tensor> inputs{x};
  for (const char* layer : {"conv3", "bn3", "downsample"}) {
    for (const Tensor& parameter : block.get_submodule(layer).parameters()) inputs.push_back(parameter);
  }
  const Tensor upstream = randn({1, 256, 64, 64}) * (block(x).detach() > 0.01);
  const auto run = [&] {
    const int64_t before = memory_stats().allocated;
    const Tensor y = block(x);
    const int64_t kept = memory_stats().allocated - before;
    return std::tuple(y, autograd::grad(y, inputs, {.grad_output = upstream}), kept);
  };
  const auto [folded, folded_grads, folded_bytes] = run();
  EXPECT_EQ(is_made_by("conv_batch_norm", folded), fuses());
  // A hook makes the layers run in turn.
  const auto watch = [](const Tensor& /*input*/, const Tensor& /*output*/) { return Tensor(); };
  const HookHandle main = block.get_submodule<Layer>("conv3").register_forward_hook(watch);
  const HookHandle projection = block.get_submodule<Layer>("downsample.0").register_forward_hook(watch);
  const auto [plain, plain_grads, plain_bytes] = run();
  EXPECT_TRUE(is_made_by("batch_norm", plain));
  expect_close(folded, plain);
  for (size_t i = 0; i < inputs.size(); ++i) expect_close(folded_grads[i], plain_grads[i]);
  EXPECT_EQ(folded_bytes < plain_bytes / 2, fuses());
}

}  // namespace
}  // namespace wick::test
