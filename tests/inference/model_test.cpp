// optimize_for_inference against the plain ops in float64, which PyTorch's recorded values hold in place.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/target.h"
#include "wick/base/trace.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/inference.h"
#include "wick/nn/lambda.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/matmul.h"
#include "wick/ops/pool.h"
#include "wick/ops/relu.h"
#include "wick/ops/unary.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::nn::models::miniature {
using Rows = std::vector<ModelInfo>();
Rows WICK_MODEL_FAMILIES;
const std::vector<Rows*> all{WICK_MODEL_FAMILIES};
}  // namespace wick::nn::models::miniature

namespace wick::test {
namespace {

constexpr MemoryFormat channels_last = MemoryFormat::channels_last;
/// Winograd's method is off by about 1e-5 of the typical size, and layers in turn add up their errors.
constexpr double winograd_or_many_layers = 1e-4;

Tensor images(const Shape& shape) { return randn(shape).contiguous(channels_last); }

/// Gives batch norms, biases and scales values that would show if one were left out.
void scramble(const nn::Module& model) {
  for (const auto& [key, tensor] : model.state_dict()) {
    if (!is_floating(tensor.dtype())) continue;
    if (key.ends_with("running_var")) {
      tensor.uniform_(0.5, 2);
    } else {
      tensor.normal_(0, tensor.dim() > 1 ? 1 / std::sqrt(tensor.numel() / tensor.size(0)) : 0.5);
    }
  }
}

Tensor exact(nn::Layer& model, const Tensor& x) {
  const NoGrad no_grad;
  model.eval();
  model.to(DType::float64);
  Tensor y = model(x.to(DType::float64));
  model.to(DType::float32);
  return y;
}

void expect_exact(nn::Layer& model, const Tensor& x, double allowed = tolerance(DType::float32)) {
  const Tensor expected = exact(model, x);
  const nn::InferenceModel predict = nn::optimize_for_inference(model);
  const Tensor first = predict(x);
  EXPECT_EQ(difference(first, expected, allowed), "");
  expect_same(predict(x), first);
}

/// A user's model, whose forward() is any function of these layers.
struct Net : nn::Layer {
  using Body = std::function<Tensor(Net&, const Tensor&)>;

  Net(nn::Conv2d layer, Body function) : conv(add("conv", std::move(layer))), body(std::move(function)) {
    scramble(*this);
  }
  explicit Net(Body function) : Net(nn::Conv2d(20, 20, 3, {.padding = 1}), std::move(function)) {}

  Tensor forward(const Tensor& x) override { return body(*this, x); }

  nn::Conv2d& conv;
  int64_t width = conv.weight().size(0);
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(width));
  nn::Linear& dense = add("dense", nn::Linear(width, width));
  Tensor gain = add_parameter("gain", ones({width, 1, 1}));
  Body body;
};

Tensor residual_block(Net& net, const Tensor& x) { return relu(net.norm(net.conv(x)) + x); }

/// An expansion, a depthwise convolution, squeeze and excitation, and a projection.
struct Bottleneck : nn::Layer {
  Bottleneck(nn::Conv2d first, nn::Conv2d second, int64_t out, Activation function)
      : expand(add("expand", std::move(first))),
        depthwise(add("depthwise", std::move(second))),
        project(add("project", nn::Conv2d(depthwise.weight().size(0), out, 1))),
        activation(function) {
    scramble(*this);
  }

  Tensor forward(const Tensor& x) override {
    const auto step = [&](const Tensor& y) { return stores_each_step ? y.clone() : y; };
    const Tensor y = step(activate(activation, depthwise(step(activate(activation, expand(x))))));
    return project(step(y * sigmoid(adaptive_avg_pool2d(y, 1))));
  }

  nn::Conv2d& expand;
  nn::Conv2d& depthwise;
  nn::Conv2d& project;
  Activation activation;
  bool stores_each_step = false;
};

struct Inference : testing::Test {
  Inference() { manual_seed(0); }

  Tensor x = images({2, 20, 5, 5});
};

TEST_F(Inference, ConvolvesAnyShapeWithAnyEpilogue) {
  std::mt19937 random(0);
  const auto pick = [&](const std::vector<int64_t>& choices) { return choices[random() % choices.size()]; };
  for (int round = 0; round < 120; ++round) {
    const Threads threads(static_cast<int>(pick({1, 2, 3})));
    const bool is_depthwise = round % 3 == 0;
    const int64_t in = pick({1, 3, 16, 24, 50, 72});
    const Size2d kernel{pick({1, 2, 3, 5}), is_depthwise ? pick({3, 5, 7}) : pick({1, 3, 4})};
    const nn::Conv2dOptions options{.stride = {pick({1, 1, 2, 3}), pick({1, 1, 2})},
                                    .padding = {pick({0, 1, 6}), pick({0, 1, 3})},
                                    .dilation = pick({1, 1, 1, 2}),
                                    .groups = is_depthwise ? in : 1,
                                    .bias = round % 2 == 0};
    const Tensor input = randn({pick({1, 2}), in, pick({9, 14}), pick({13, 23})});
    const Activation activation{static_cast<uint8_t>(round % 10)};
    Tensor shortcut;
    Net net(nn::Conv2d(in, is_depthwise ? in : pick({1, 10, 16, 40, 72, 130}), kernel, options),
            [&](Net& self, const Tensor& given) {
              const Tensor y = self.norm(self.conv(given));
              if (!shortcut.defined()) shortcut = images(y.shape());
              return activate(activation, round % 4 == 0 ? y : y + shortcut.to(y.dtype()));
            });
    SCOPED_TRACE(testing::Message() << round << ": " << net.conv << " on " << input.shape());
    expect_exact(net, input);
  }
}

TEST_F(Inference, JoinsABottlenecksLayersWithoutChangingAValue) {
  std::mt19937 random(0);
  const auto pick = [&](const std::vector<int64_t>& choices) { return choices[random() % choices.size()]; };
  for (int round = 0; round < 60; ++round) {
    const Threads threads(static_cast<int>(pick({1, 2, 3, 7})));
    const int64_t in = pick({3, 16, 24});
    const int64_t wide = pick({16, 20, 72, 96, 184});
    const int64_t stride = pick({1, 2});
    const Size2d kernel{pick({1, 3, 5}), pick({3, 5, stride == 1 ? 7 : 3})};
    const Size2d padding =
        round % 3 == 0 ? Size2d{pick({0, 6}), pick({0, 4})} : Size2d{kernel.height / 2, kernel.width / 2};
    const int64_t side = pick({1, 1, 3});
    const nn::Conv2dOptions options{
        .stride = {pick({stride, 3}), stride}, .padding = padding, .groups = wide};
    Bottleneck block(nn::Conv2d(in, wide, side, {.padding = side / 2}),
                     nn::Conv2d(wide, wide, kernel, options), pick({8, 24, 80}),
                     Activation{static_cast<uint8_t>(round % 10)});
    const Tensor input =
        images(round % 7 == 0 ? Shape{1, in, 6, 210}
                              : Shape{pick({1, 2}), in, pick({7, 26}), pick({7, 14, 17, 28})});
    SCOPED_TRACE(testing::Message() << round << ": " << block << " on " << input.shape());
    expect_exact(block, input);
    const nn::InferenceModel predict = nn::optimize_for_inference(block);
    const Tensor joined = predict(input);
    block.stores_each_step = true;
    expect_same(predict(input), joined);
  }
}

TEST_F(Inference, ConvolvesByWinogradsMethod) {
  for (const Shape& shape :
       {Shape{1, 64, 7, 7}, Shape{2, 96, 10, 13}, Shape{1, 64, 38, 35}, Shape{1, 160, 6, 9}}) {
    SCOPED_TRACE(shape);
    const Threads threads(2);
    Net net(nn::Conv2d(shape[1], shape[1], 3, {.padding = 1}), residual_block);
    expect_exact(net, images(shape), winograd_or_many_layers);
  }
}

TEST_F(Inference, MultipliesLongRowsInBlocks) {
  for (const Shape& sizes : {Shape{1, 1100, 1000}, Shape{3, 520, 330}, Shape{230, 600, 290}}) {
    SCOPED_TRACE(sizes);
    const Threads threads(3);
    nn::Linear layer(sizes[1], sizes[2]);
    expect_exact(layer, randn({sizes[0], sizes[1]}));
  }
}

TEST_F(Inference, KeepsNanThroughRelu) {
  Net net(nn::Conv2d(20, 20, 1), residual_block);
  x[0][3][2][2].fill_(NAN);
  expect_exact(net, x);
}

// A result that is used twice is fused in the first call alone, so the two ways must agree. The result is
// whole vectors, since the plain tanh rounds a remainder another way.
TEST_F(Inference, FusesEachActivationWithoutChangingAValue) {
  const Tensor input = images({1, 600, 3, 6}) * 8;
  input[0][3][2][2].fill_(NAN);
  const Tensor shortcut = images({1, 40, 3, 6});
  for (uint8_t index = 0; index < 10; ++index) {
    const Activation activation{index};
    SCOPED_TRACE(static_cast<int>(index));
    bool is_fused = true;
    Net net(nn::Conv2d(600, 40, 1), [&](Net& self, const Tensor& given) {
      const Tensor y = self.norm(self.conv(given));
      return activate(activation, (is_fused ? y : y.clone()) + shortcut);
    });
    const nn::InferenceModel predict = nn::optimize_for_inference(net);
    const Tensor fused = predict(input);
    is_fused = false;
    expect_same(predict(input), fused);
  }
}

TEST_F(Inference, GivesEachFamilysValues) {
  for (const auto rows : nn::models::miniature::all) {
    for (const nn::models::ModelInfo& row : rows()) {
      SCOPED_TRACE(row.name);
      const auto model = row.make(10, row.crop_size);
      scramble(*model);
      expect_exact(*model, randn({1, 3, row.crop_size, row.crop_size}), winograd_or_many_layers);
    }
  }
}

TEST_F(Inference, GivesTheValuesOfAnyForward) {
  const auto tokens = [](Net& net, const Tensor& in) { return net.dense(in.permute({0, 2, 3, 1})); };
  const std::vector<Net::Body> bodies{
      residual_block,
      [&](Net& net, const Tensor& in) { return in + tokens(net, in).permute({0, 3, 1, 2}) * net.gain; },
      [&](Net& net, const Tensor& in) { return net.norm(tokens(net, in).permute({0, 3, 1, 2})); },
      // Each of these looks like a fusion, and is none.
      [](Net& net, const Tensor& in) { return net.norm(relu(net.conv(in))); },
      [](Net& net, const Tensor& in) { return net.norm(net.conv(in) + in); },
      [](Net& net, const Tensor& in) { return (net.conv(in) + in) * net.gain; },
      [](Net& net, const Tensor& in) { return net.conv(in) + in + in; },
      [](Net& net, const Tensor& in) { return net.conv(in).transpose(2, 3) + in; },
      [](Net& net, const Tensor& in) { return net.conv(in) + in.slice(0, 0, 1); },
      [](Net& net, const Tensor& in) { return relu(net.conv(in).slice(0, 1, 2)); },
      [](Net& net, const Tensor& in) { return net.conv(in).slice(0, 0, 1).expand({2, -1, -1, -1}) + in; },
      [&](Net& net, const Tensor& in) { return tokens(net, in).reshape({20, 50}) * net.gain.squeeze(2); },
      [&](Net& net, const Tensor& in) { return net.norm(tokens(net, in).reshape({2, 20, 5, 5})); },
      [](Net& net, const Tensor& in) {
        const Tensor y = net.conv(in);
        return y * sigmoid(y) + net.norm(y) + (y + y);
      },
      // An operand changes before the result is read.
      [](Net& net, const Tensor& in) {
        Tensor own = in.clone();
        const Tensor y = net.conv(own);
        own += 1;
        const Tensor z = net.conv(in) + own;
        own[0].zero_();
        return y * z;
      },
      [](Net& net, const Tensor& in) {
        Tensor y = net.conv(in);
        const Tensor before = relu(y);
        y *= 3;
        return relu(y) - before;
      },
      [](Net& net, const Tensor& in) {
        const Tensor early = in.clone();
        const Tensor late = in.clone();
        void* const kept = early.data_ptr();
        const Tensor y = net.conv(early);
        const Tensor z = net.conv(late);
        for (void* const address : {kept, late.data_ptr()}) std::memset(address, 0, 400);
        return y * z;
      },
      [](Net& net, const Tensor& in) {
        Tensor y = net.conv(in);
        const Tensor z = net.conv(y);
        const Tensor gated = y * sigmoid(adaptive_avg_pool2d(z, 1));
        y *= 3;
        return y + z + gated;
      },
      // Another thread reads a result first.
      [](Net& net, const Tensor& in) {
        const Tensor y = net.conv(in);
        Tensor other;
        std::jthread reader([&] { other = y.clone(); });
        const Tensor own = relu(y).clone();
        reader.join();
        return own + other;
      },
      [](Net& net, const Tensor& in) { return conv2d(in, net.conv.weight() * 2); },
      [](Net& net, const Tensor& in) {
        return linear(in.reshape({-1, 10}), net.dense.weight().slice(1, 5, 15));
      },
      [](Net& net, const Tensor& in) { return net.conv(in.slice(0, 0, 0)); }};
  for (size_t i = 0; i < bodies.size(); ++i) {
    SCOPED_TRACE(i);
    Net net(bodies[i]);
    expect_exact(net, x);
  }
}

TEST_F(Inference, RunsAChainOfAnyLength) {
  const Tensor identity = eye(4).clone();
  const Tensor one = ones({4});
  nn::Lambda model([&](const Tensor& in) {
    Tensor y = in;
    for (int i = 0; i < 20'000; ++i) y = linear(y, identity, one);
    return y;
  });
  expect_same(nn::optimize_for_inference(model)(zeros({1, 4})), full({1, 4}, 20'000.0));
}

TEST_F(Inference, GivesAHookTheLayersOwnOutput) {
  Net net(residual_block);
  Tensor seen;
  net.conv.register_forward_hook([&](const Tensor&, const Tensor& output) {
    seen = output;
    return Tensor();
  });
  exact(net, x);
  const Tensor expected = seen;
  nn::optimize_for_inference(net)(x);
  // The call is over, so what the hook kept no longer depends on the input.
  x.zero_();
  expect_close(seen, expected);
}

TEST_F(Inference, FollowsEveryChangeOfTheWeights) {
  Net net(residual_block);
  const nn::InferenceModel predict = nn::optimize_for_inference(net);
  const auto expect_current = [&] {
    const NoGrad no_grad;
    expect_close(predict(x), net(x));
  };
  expect_current();
  scramble(net);
  expect_current();

  net.train();
  expect_error([&] { predict(x); }, "the Net is in training mode again: call eval() on it");
  net(x).mean().backward();
  optim::SGD(net.parameters(), {.lr = 1}).step();
  net.eval();
  expect_current();
  EXPECT_FALSE(predict(x).requires_grad());

  auto* const weight = net.conv.weight().data<float>();
  expect_current();
  weight[0] += 5;
  expect_current();
}

TEST_F(Inference, RefusesALayerInTrainingMode) {
  Net net(residual_block);
  const nn::InferenceModel predict = nn::optimize_for_inference(net);
  const Tensor expected = predict(x);
  constexpr std::string_view refusal = "the BatchNorm2d at norm is in training mode again";
  net.norm.train();
  for (int call = 0; call < 2; ++call) expect_error([&] { predict(x); }, refusal);
  net.norm.eval();
  expect_same(predict(x), expected);
  net.norm = nn::BatchNorm2d(net.width);
  expect_error([&] { predict(x); }, refusal);

  nn::Sequential grown(nn::Conv2d(20, 20, 1));
  const nn::InferenceModel of_grown = nn::optimize_for_inference(grown);
  of_grown(x);
  grown.append(nn::BatchNorm2d(20));
  expect_error([&] { of_grown(x); }, "the BatchNorm2d at 1 is in training mode");
}

TEST_F(Inference, ComputesWhatAForwardKeptBeforeItThrew) {
  Tensor kept;
  Net net([&](Net& self, const Tensor& in) -> Tensor {
    kept = self.conv(in);
    throw std::domain_error("mine");
  });
  const Tensor expected = exact(net.conv, x);
  EXPECT_THROW(nn::optimize_for_inference(net)(x), std::domain_error);
  x.zero_();
  expect_close(kept, expected);
}

TEST_F(Inference, SkipsRandomWeightsOnlyWhenAsked) {
  const Tensor state = get_rng_state();
  {
    const nn::SkipInit skip;
    expect_same(nn::Linear(3, 2).weight(), zeros({2, 3}));
    for (const auto rows : nn::models::miniature::all) {
      for (const nn::models::ModelInfo& row : rows()) row.make(10, row.crop_size);
    }
    expect_same(get_rng_state(), state);
  }
  EXPECT_GT(abs(nn::Linear(3, 2).weight()).min().item(), 0);
}

struct InferenceCost : Inference {
  void SetUp() override {
    if (!cpu::supports(cpu::Feature::avx2)) GTEST_SKIP() << "filters are packed only with AVX2";
  }

  int64_t convolutions_in_a_call(const nn::InferenceModel& predict) const {
    trace::Totals totals;
    const trace::Recording recording(dir / "trace.json");
    const trace::Tally tally(totals);
    predict(x);
    int64_t count = 0;
    for (const auto& [label, total] : totals) count += label.detail.empty() ? 0 : total.calls;
    return count;
  }

  TempDir dir;
};

TEST_F(InferenceCost, AUsersResidualBlockWritesOneResult) {
  const Net::Body on_tokens = [](Net& net, const Tensor& in) {
    return gelu(in + net.dense(in.permute({0, 2, 3, 1})).permute({0, 3, 1, 2}) * net.gain);
  };
  const Threads threads(1);
  x = images({1, 20, 100, 100});
  for (const Net::Body& body : {Net::Body(residual_block), on_tokens}) {
    Net net(nn::Conv2d(20, 20, 1), body);
    const nn::InferenceModel predict = nn::optimize_for_inference(net);
    EXPECT_EQ(convolutions_in_a_call(predict), 1);
    reset_peak_memory_stats();
    const int64_t before = memory_stats().allocated;
    predict(x);
    EXPECT_LT(memory_stats().peak_allocated - before, x.numel() * 4 * 3 / 2);
  }
}

TEST_F(InferenceCost, ABottleneckStoresOneWideResult) {
  const Threads threads(1);
  x = images({1, 4, 100, 100});
  Bottleneck block(nn::Conv2d(4, 64, 1), nn::Conv2d(64, 64, 3, {.padding = 1, .groups = 64}), 4,
                   Activation::silu);
  const nn::InferenceModel predict = nn::optimize_for_inference(block);
  EXPECT_EQ(convolutions_in_a_call(predict), 2);
  reset_peak_memory_stats();
  const int64_t before = memory_stats().allocated;
  predict(x);
  EXPECT_LT(memory_stats().peak_allocated - before, 64 * 100 * 100 * 4 * 3 / 2);
}

TEST_F(InferenceCost, AResultThatIsUsedTwiceIsComputedOnceFromTheSecondCallOn) {
  Net net([](Net& self, const Tensor& in) {
    const Tensor y = self.norm(self.conv(in));
    return y * sigmoid(y);
  });
  const nn::InferenceModel predict = nn::optimize_for_inference(net);
  predict(x);
  EXPECT_EQ(convolutions_in_a_call(predict), 1);
}

TEST(InferenceServer, HoldsNoMoreMemoryAfterTenThousandCalls) {
  // The second weight is new in each call, and so is packed in each.
  Net net(nn::Conv2d(4, 4, 1), [](Net& self, const Tensor& in) {
    return conv2d(residual_block(self, in), self.conv.weight() * 2);
  });
  const nn::InferenceModel predict = nn::optimize_for_inference(net);
  const Tensor x = images({1, 4, 2, 2});
  for (int i = 0; i < 3; ++i) predict(x);
  const MemoryStats before = memory_stats();
  for (int i = 0; i < 10'000; ++i) predict(x);
  EXPECT_EQ(memory_stats().allocated, before.allocated);
  EXPECT_EQ(memory_stats().reserved, before.reserved);
}

TEST(InferenceServer, GivesEachOfEightCallersItsOwnResult) {
  constexpr int callers = 8;
  for (const auto rows : nn::models::miniature::all) {
    const nn::models::ModelInfo row = rows().front();
    SCOPED_TRACE(row.name);
    const auto model = row.make(10, row.crop_size);
    scramble(*model);
    const Tensor inputs = randn({callers, 1, 3, row.crop_size, row.crop_size});
    // They all start before any filter is packed.
    const nn::InferenceModel predict = nn::optimize_for_inference(*model);
    std::vector<Tensor> results(callers);
    std::vector<std::jthread> threads;
    threads.reserve(callers);
    for (int i = 0; i < callers; ++i) {
      threads.emplace_back([&, i] {
        set_num_threads(1);
        for (int call = 0; call < 2; ++call) results[i] = predict(inputs[i]);
      });
    }
    threads.clear();
    const Threads one(1);
    for (int i = 0; i < callers; ++i) expect_same(results[i], predict(inputs[i]));
  }
}

}  // namespace
}  // namespace wick::test
