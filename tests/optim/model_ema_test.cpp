#include "wick/train/model_ema.h"

#include "tests/optim/problem.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::test {
namespace {

using training::AveragedWeights;
using training::ModelEma;
using training::ModelEmaOptions;

constexpr int updates = 12;

nn::Sequential make_model(const Target& target) {
  nn::Sequential model(nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3));
  model.to(target.dtype);
  model.to(target.device);
  return model;
}

/// The twin of the loop in timm_training.py.
void set_state(const nn::Module& model, int step) {
  for (int i = 0; const auto& [key, tensor] : model.state_dict()) {
    is_floating(tensor.dtype()) ? tensor.copy_(pattern(tensor.shape(), 10 * step + i)) : tensor.fill_(step);
    ++i;
  }
}

void update(ModelEma& ema, const nn::Module& model, int first_step, int last_step) {
  for (int step = first_step; step <= last_step; ++step) {
    set_state(model, step);
    ema.update();
  }
}

Tensor state_of(const nn::Module& model) {
  Params tensors;
  for (const auto& [key, tensor] : model.state_dict())
    tensors.push_back(tensor.to(model.parameters()[0].dtype()));
  return joined(tensors);
}

Tensor average_of(ModelEma& ema, const nn::Module& model) {
  const AveragedWeights averaged(ema);
  return state_of(model);
}

/// A module of buffers alone.
struct Holder : nn::Module {
  explicit Holder(const Params& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) add_buffer(std::to_string(i), tensors[i]);
  }
};

WICK_TARGET_SUITE(MovingAverage);

TEST_P(MovingAverage, FollowsTimmInACapturedStep) {
  const auto expect_follows = [](const StateDict& expected, const ModelEmaOptions& options) {
    const nn::Sequential model = make_model(target());
    ModelEma ema(model, options);
    auto step = capture([&](const Tensor& /*on_the_device*/) { ema.update(); });
    for (int i = 1; i <= updates; ++i) {
      set_state(model, i);
      const Tensor trained = state_of(model);
      step(trained);
      expect_close(average_of(ema, model), expected.at("states")[i - 1]);
      expect_same(state_of(model), trained);
    }
  };
  expect_follows(fixture("timm_training/ema/plain"), {.decay = 0.8});
  expect_follows(fixture("timm_training/ema/warm_up"), {.use_warmup = true});
  expect_follows(fixture("timm_training/ema/options"), {.decay = 0.7,
                                                        .min_decay = 0.4,
                                                        .update_after_step = 2,
                                                        .use_warmup = true,
                                                        .warmup_gamma = 2,
                                                        .warmup_power = 0.9,
                                                        .exclude_buffers = true});
}

TEST_P(MovingAverage, ResumesExactlyEvenFromUnderAveragedWeights) {
  for (const int stop : {0, 1, 5}) {
    const nn::Sequential model = make_model(target());
    nn::Sequential resumed_model = make_model(target());
    ModelEma ema(model, {.use_warmup = true});
    ModelEma resumed(resumed_model, {.use_warmup = true});
    update(ema, model, 1, stop);
    update(resumed, resumed_model, 7, 9);
    {
      const AveragedWeights averaged(ema);
      resumed_model.load_state_dict(model.state_dict());
      resumed.load_state_dict(ema.state_dict());
    }
    expect_same(state_of(resumed_model), state_of(model));
    update(ema, model, stop + 1, updates);
    update(resumed, resumed_model, stop + 1, updates);
    expect_same_state(resumed.state_dict(), ema.state_dict());
  }
}

TEST_P(MovingAverage, FollowsAModelThatIsConvertedMidway) {
  nn::Sequential model = make_model(exact);
  ModelEma ema(model, {.decay = 0.8});
  update(ema, model, 1, 4);
  model.to(target().dtype);
  model.to(target().device);
  update(ema, model, 5, updates);
  expect_close(average_of(ema, model), fixture("timm_training/ema/plain").at("states")[-1]);
}

TEST_P(MovingAverage, TakesTensorsOfEveryKindAndNumber) {
  const Target& on = target();
  const Tensor large = on.place(pattern({70001}, 0));
  const Tensor strided = on.place(pattern({4, 6}, 1)).slice(1, 0, 6, 2);
  const Tensor mask = on.place(tensor({-INFINITY, 0.0F}));
  const Tensor counts = on.place(arange(1501));
  const Tensor flags = on.place(arange(7) > 2);
  Params tensors{
      large, strided, mask, counts, flags, zeros({0}, on.options()), ones({1}, on.options()).expand({3})};
  // A GPU's launch takes 818 of them.
  while (tensors.size() < 830) tensors.push_back(zeros({}, on.options()));
  const Holder holder(tensors);
  ModelEma ema(holder, {.decay = 0.75});
  ema.update();
  large.zero_();
  strided.zero_();
  counts.mul_(int64_t{1} << 40);
  flags.copy_(arange(7) < 2);
  tensors.back().fill_(4);
  ema.update();

  const AveragedWeights averaged(ema);
  expect_close(large, pattern({70001}, 0) * 0.75);
  expect_close(strided, pattern({4, 6}, 1).slice(1, 0, 6, 2) * 0.75);
  expect_same(mask, tensor({-INFINITY, 0.0F}));
  expect_same(counts, arange(1501) * (int64_t{1} << 40));
  expect_same(flags, arange(7) < 2);
  EXPECT_EQ(tensors.back().item(), 1);
}

/// Each update is 2^-12 of the way, which rounding to bfloat16 would undo.
TEST_P(MovingAverage, Bfloat16LosesNoSmallUpdate) {
  const Tensor value = ones({5}, {.dtype = DType::bfloat16, .device = target().device});
  ModelEma ema(Holder({value}), {.decay = 1 - 0x1p-12});
  ema.update();
  value.zero_();
  for (int i = 0; i < 8; ++i) ema.update();
  expect_close(ema.state_dict().at("average.0"), full({5}, std::pow(1 - 0x1p-12, 8)));
}

TEST_P(MovingAverage, KeepsAWeightsBfloat16CopyUntilItReplacesTheWeight) {
  nn::Linear model(8, 8, {.bias = false});
  model.to(target().device);
  optim::SGD sgd(model.parameters(), {.lr = 0.5});
  ModelEma ema(model, {.decay = 0.9});
  const Tensor identity =
      (arange(8).unsqueeze(0) == arange(8).unsqueeze(1)).to(DType::float32).to(target().device);
  const auto seen = [&] {
    const Autocast autocast;
    return model(identity).transpose(0, 1);
  };
  const auto expect_seen = [&] {
    const Tensor rounded = seen();
    expect_same(rounded, model.weight().detach().to(DType::bfloat16));
  };
  for (int step = 0; step < 3; ++step) {
    seen().sum().backward();
    sgd.step();
    ema.update();
  }
  EXPECT_EQ(find_rounded_copy(model.weight()).defined(), target().device.is_cuda());
  {
    const AveragedWeights averaged(ema);
    expect_seen();
  }
  expect_seen();
}

TEST(ModelEma, RestoresTheWeightsAfterAnErrorAndRefusesMisuse) {
  nn::Sequential model = make_model(exact);
  ModelEma ema(model, {.decay = 0.5});
  update(ema, model, 1, 3);
  const Tensor trained = state_of(model);
  const StateDict state = snapshot(ema.state_dict());
  const auto under_average = [&](const std::function<void()>& action) {
    return [&ema, action] {
      const AveragedWeights averaged(ema);
      action();
    };
  };
  expect_error(under_average([&] { ema.update(); }), "end that AveragedWeights before an update");
  expect_error(under_average(under_average([] {})), "before beginning another");
  expect_error(under_average([&] { ema.load_state_dict(state); }), "before loading");
  expect_same(state_of(model), trained);

  StateDict wrong = snapshot(state);
  wrong.at("average.0.weight").zero_();
  wrong.set("average.1.bias", zeros({4}));
  expect_error([&] { ema.load_state_dict(wrong); }, "\"average.1.bias\" is [4], but this ModelEma needs [3]");
  expect_same_state(ema.state_dict(), state);
  expect_error([&] { ModelEma(model, {.decay = 1.5}); }, "ModelEma: decay is 1.5");

  const Tensor loss = (model.parameters()[0] * model.parameters()[0]).sum();
  const AveragedWeights averaged(ema);
  expect_error([&] { loss.backward(); }, "in place");
}

}  // namespace
}  // namespace wick::test
