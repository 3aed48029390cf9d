// Activation checkpointing against plain calls, bit for bit.
#include "wick/nn/checkpoint.h"

#include "tests/nn/helpers.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

using X = const Tensor&;
using Call = std::function<Tensor(nn::Layer&, X)>;

WICK_TARGET_SUITE(Recomputing);

Tensor plainly(nn::Layer& layer, X x) { return layer(x); }
Tensor checkpointed(nn::Layer& layer, X x) { return nn::checkpoint(layer, x); }

/// Under Autocast, a GPU folds its first batch norm into the convolution.
nn::Sequential block() {
  return nn::Sequential{nn::Conv2d(8, 16, 1, {.bias = false}),
                        nn::BatchNorm2d(16),
                        nn::ReLU(),
                        nn::MaxPool2d(4),
                        nn::Dropout(),
                        nn::Conv2d(16, 2, 1),
                        nn::BatchNorm2d(2),
                        nn::GELU()};
}

/// `step` gets a block and its input, and runs both passes. All that it leaves must be the same in both ways.
void expect_as_plain(const Target& target,
                     const std::function<Tensor(nn::Sequential&, X, const Call&)>& step) {
  const UsingVariant repeatable(Variant::deterministic);
  const auto play = [&](const Call& call) {
    manual_seed(1);
    nn::Sequential model = block();
    model.to(target.dtype);
    model.to(target.device);
    const Tensor x = target.place(pattern({2, 8, 16, 16}, 1));
    const Tensor result = step(model, x, call);
    StateDict left = snapshot(model);
    left.set("result", result.detach());
    left.set("random state", get_rng_state());
    for (const auto& [name, parameter] : model.named_parameters())
      left.set(name + " gradient", parameter.grad());
    if (x.requires_grad()) left.set("input gradient", x.grad());
    return left;
  };
  const StateDict expected = play(plainly);
  const StateDict actual = play(checkpointed);
  for (const auto& [name, tensor] : expected) {
    SCOPED_TRACE(name);
    expect_same(actual.at(name), tensor);
  }
}

Tensor loss_of(X y) { return (y * y * y).sum(); }

Tensor after_backward(X y) {
  loss_of(y).backward();
  return y;
}

TEST_P(Recomputing, GivesTheSameGradientsMasksAndStatistics) {
  expect_as_plain(target(), [](nn::Sequential& model, X x, const Call& call) {
    // The second call draws between the first's two runs.
    return after_backward(call(model, x) + call(model, x.requires_grad_()));
  });
}

TEST_P(Recomputing, RunsAgainUnderTheSameAutocast) {
  expect_as_plain(target(), [](nn::Sequential& model, X x, const Call& call) {
    std::optional<Autocast> autocast(std::in_place);
    const Tensor y = call(model, x);
    autocast.reset();
    return after_backward(y);
  });
}

TEST_P(Recomputing, ServesSeveralPassesAndMayBeNested) {
  expect_as_plain(target(), [](nn::Sequential& model, X x, const Call& call) {
    nn::Sequential inner{nn::Dropout(), nn::Tanh()};
    model.append(nn::Lambda([&](X input) { return sigmoid(call(inner, input)); }));
    const Tensor loss = loss_of(call(model, x.requires_grad_()));
    Tensor grad = autograd::grad(loss, {x}, {.retain_graph = true})[0];
    loss.backward();
    expect_error([&] { loss.backward(); }, "freed by an earlier backward()");
    return grad;
  });
}

TEST_P(Recomputing, FiresHooksOnceAndKeepsWhatTheyDid) {
  expect_as_plain(target(), [](nn::Sequential& model, X x, const Call& call) {
    int calls = 0;
    Tensor penalty;
    const HookHandle reading = model[1].register_forward_hook([&](X, X output) {
      ++calls;
      penalty = pow(output, 2).mean();
      return Tensor();
    });
    model[3].register_forward_hook([&](X, X output) { return dropout(output, 0.5); });
    model[5].register_forward_hook([](X, X output) {
      output.detach().mul_(2);
      return Tensor();
    });
    const Tensor y = call(model, x);
    reading.remove();
    model[6].register_forward_hook([](X, X output) { return output * 0; });
    (loss_of(y) + penalty).backward();
    EXPECT_EQ(calls, 1);
    return penalty;
  });
}

TEST_P(Recomputing, WorksInACapturedStep) {
  expect_as_plain(target(), [](nn::Sequential& model, X x, const Call& call) {
    optim::SGD sgd(model.parameters(), {.lr = 0.001});
    bool was_recorded = false;
    auto step = capture([&](X input) {
      was_recorded = input.device().is_cuda() && cuda::is_recording_graph();
      const Autocast autocast;
      sgd.zero_grad();
      Tensor y = after_backward(call(model, input));
      sgd.step();
      return y;
    });
    for (int i = 0; i < 2; ++i) step(x);
    Tensor y = step(x);
    EXPECT_EQ(was_recorded, x.device().is_cuda());
    return y;
  });
}

TEST(Recomputation, LowersThePeakOfMemory) {
  constexpr int64_t blocks = 6;
  constexpr int64_t depth = 8;
  nn::Sequential stage;
  for (int64_t i = 0; i < depth; ++i) stage.append(nn::Tanh());
  const Tensor x = ones({1 << 16}, {.requires_grad = true});
  // In tensors like `x`: what the graph holds, the peak of both passes, and what is left after them.
  const auto tensors_held = [&](const Call& call) {
    x.set_grad({});
    const int64_t before = memory_stats().allocated;
    const auto count = [&](int64_t bytes) { return (bytes - before) / (x.numel() * 4); };
    reset_peak_memory_stats();
    Tensor y = x;
    for (int64_t i = 0; i < blocks; ++i) y = call(stage, y);
    const int64_t by_graph = count(memory_stats().allocated);
    y.sum().backward();
    return std::array{by_graph, count(memory_stats().peak_allocated), count(memory_stats().allocated)};
  };
  const auto plain = tensors_held(plainly);
  const auto saving = tensors_held(checkpointed);
  EXPECT_EQ(plain[0], blocks * depth);
  EXPECT_EQ(saving[0], blocks);
  EXPECT_LE(saving[1], blocks + depth + 2);
  EXPECT_EQ(saving[2], plain[2]);
}

TEST(Recomputation, TakesSeveralInputsAndResults) {
  const Tensor a = pattern({3}, 1).requires_grad_();
  const Tensor b = pattern({3}, 2).requires_grad_();
  int runs = 0;
  const auto function = [&](Inputs in) {
    ++runs;
    return std::vector{exp(in[0] * in[1]), tanh(in[0]), in[1].argmax(), sigmoid(in[1])};
  };
  const auto two_of_them = [&](Inputs in) {
    const std::vector<Tensor> results = nn::checkpoint(function, {in[0], in[1], Tensor()});
    return results[0] + results[1];
  };
  two_of_them({a, b}).sum().backward();
  EXPECT_EQ(runs, 2);
  autograd::gradcheck(two_of_them, {a, b});
}

TEST(Recomputation, IsNoEntryInTheRecord) {
  nn::Lambda layer([](X x) { return nn::checkpoint([](X input) { return exp(input); }, x); });
  EXPECT_EQ(to_string(nn::record(layer, ones({2}))), "%0 [2] = exp(input)\n");
}

TEST(Recomputation, RefusesAChangeToACapturedTensor) {
  const Tensor w = tensor({1.0, 2.0}).requires_grad_();
  const Tensor skip = w * 3;
  skip += nn::checkpoint([skip](X in) { return in * skip; }, w * 1);
  expect_error([&] { skip.sum().backward(); }, "a tensor [2] that the function used was changed in place");

  const Tensor shift = zeros({2}, {w.dtype()});
  const Tensor y = nn::checkpoint([shift](X in) { return sin(in + shift * 2); }, w * 1);
  shift += 1;
  expect_error([&] { y.sum().backward(); }, "a tensor [2] that the function used was changed in place");
}

TEST(Recomputation, RefusesASecondRunThatWouldDiffer) {
  nn::Sequential model(nn::Linear(2, 2), nn::BatchNorm1d(2));
  const Tensor x = pattern({4, 2}, 1).to(DType::float32);
  const auto expect_refused = [&](const std::function<void()>& change, const char* text) {
    const Tensor loss = loss_of(nn::checkpoint(model, x));
    change();
    expect_error([&] { loss.backward(); }, text);
  };
  expect_refused([&] { x.mul_(2); }, "a tensor [4, 2] that the function used was changed in place");
  expect_refused([&] { model.state_dict().at("0.bias").zero_(); }, "a tensor [2] that the function used");
  expect_refused([&] { model[1].eval(); }, "a BatchNorm1d is in eval mode, but was not");
  expect_refused([&] { model.append(nn::Tanh()); }, "second run");

  bool is_first = true;
  const Tensor y = nn::checkpoint([&](X in) { return std::exchange(is_first, false) ? exp(in) : tanh(in); },
                                  ones({1}, {.requires_grad = true}));
  expect_error([&] { y.backward(); }, "the function's second run differed at exp");
  expect_error([&] { nn::checkpoint(std::function<Tensor(X)>(), x); }, "the function is empty");
}

}  // namespace
}  // namespace wick::test
