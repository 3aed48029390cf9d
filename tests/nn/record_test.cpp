#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using graph::Value;
using testing::ElementsAre;

Names ops_of(const graph::Graph& graph) {
  Names ops;
  for (const graph::Node& node : graph.nodes) ops.push_back(node.op);
  return ops;
}

std::string text_of(const std::function<Tensor(const Tensor&)>& function) {
  nn::Lambda layer(function);
  return to_string(nn::record(layer, ones({2, 3})));
}

TEST(Record, ListsTheOpsOfResNet50WithShapesAndParameterNames) {
  auto model = nn::models::resnet50();
  const graph::Graph graph = nn::record(model, zeros({1, 3, 64, 64}));
  const Names ops = ops_of(graph);
  EXPECT_EQ(std::ranges::count(ops, "conv2d"), 53);
  EXPECT_EQ(std::ranges::count(ops, "batch_norm"), 53);
  EXPECT_EQ(ops.size(), 53 + 53 + 4);
  const std::string text = to_string(graph);
  EXPECT_THAT(text, testing::StartsWith(
                        "conv1: %0 [1, 64, 32, 32] = conv2d(input, conv1.weight, dilation=[1, 1], groups=1, "
                        "padding=[3, 3], stride=[2, 2])\n"));
  EXPECT_THAT(text,
              testing::HasSubstr(
                  "layer1.0.bn3: %10 [1, 256, 16, 16] = batch_norm(%7, layer1.0.bn3.running_mean, "
                  "layer1.0.bn3.running_var, layer1.0.bn3.weight, layer1.0.bn3.bias, %9, activation=relu"));
  EXPECT_THAT(text, testing::EndsWith("fc: %109 [1, 1000] = linear(%108, fc.weight, fc.bias)\n"));
  Names parameters;
  for (const Value& value : graph.values) {
    EXPECT_NE(value.kind, Value::Kind::constant);
    if (value.kind == Value::Kind::parameter) parameters.push_back(value.name);
  }
  EXPECT_THAT(parameters, testing::UnorderedElementsAreArray(keys(model.named_parameters())));
  EXPECT_EQ(graph.producer(graph.output), &graph.nodes.back());
}

TEST(Record, ChangesNothing) {
  nn::Sequential model(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(), nn::GELU(),
                       nn::Lambda([](const Tensor& x) { return x + randn({4}); }));
  const StateDict before = snapshot(model);
  const Tensor random_state = get_rng_state();
  EXPECT_THAT(ops_of(nn::record(model, ones({2, 3}))), ElementsAre("linear", "batch_norm", "gelu", "add"));
  expect_state(model, before);
  expect_same(get_rng_state(), random_state);
  EXPECT_TRUE(model.is_training());
}

// Each is one entry under its own name, whatever it is made of, and takes the input itself.
TEST(Record, HasOneEntryForEachPublicOp) {
  const Tensor index = zeros({2, 1}, {DType::int64});
  const Tensor labels = zeros({2}, {DType::int64});
  const Tensor other = ones({2, 3});
  const Tensor square = ones({3, 3});
  const Tensor mask = other > 0;
  const Tensor channels = ones({3});
  const Tensor filter = ones({1, 1, 1, 1});
  using X = const Tensor&;
  using Cases = std::vector<std::pair<std::string, std::function<Tensor(X)>>>;
  const auto expect_each = [](const Tensor& input, const Cases& cases) {
    for (const auto& [op, function] : cases) {
      nn::Lambda layer(function);
      const graph::Graph graph = nn::record(layer, input);
      ASSERT_THAT(ops_of(graph), ElementsAre(op));
      EXPECT_THAT(graph.nodes[0].inputs, testing::Contains(0)) << op;
      EXPECT_EQ(graph.producer(graph.output), graph.nodes.data()) << op;
    }
  };
#define OP(name, expression) {name, [&](X x) { return expression; }}
#define UNARY(function) OP(#function, function(x))
  expect_each(ones({2, 3}),
              {OP("add", x + 1),
               OP("sub", 1 - x),
               OP("mul", x * x),
               OP("div", x / other),
               OP("pow", pow(x, 2)),
               OP("maximum", maximum(x, 0)),
               OP("minimum", minimum(x, 0)),
               OP("where", where(mask, x, 0)),
               OP("neg", -x),
               OP("eq", x == 0),
               OP("ne", x != 0),
               OP("lt", x < 0),
               OP("le", x <= 0),
               OP("gt", x > 0),
               OP("ge", x >= 0),
               UNARY(isnan),
               UNARY(isfinite),
               UNARY(abs),
               UNARY(sign),
               UNARY(floor),
               UNARY(ceil),
               UNARY(round),
               UNARY(exp),
               UNARY(log),
               UNARY(log1p),
               UNARY(sqrt),
               UNARY(rsqrt),
               UNARY(sin),
               UNARY(cos),
               UNARY(erf),
               UNARY(tanh),
               UNARY(sigmoid),
               UNARY(log_sigmoid),
               UNARY(silu),
               UNARY(hardsigmoid),
               UNARY(hardswish),
               UNARY(leaky_relu),
               UNARY(gelu),
               UNARY(relu),
               UNARY(relu6),
               UNARY(flatten),
               UNARY(dropout),
               OP("clamp", clamp(x, 0)),
               OP("softmax", softmax(x, 1)),
               OP("log_softmax", log_softmax(x, 1)),
               OP("matmul", matmul(x, channels)),
               OP("linear", linear(x, square)),
               OP("batch_norm", batch_norm(x, channels, channels)),
               OP("cat", cat({x, other})),
               OP("stack", stack({other, x})),
               OP("gather", gather(x, 1, index)),
               OP("index_select", index_select(x, 1, labels)),
               OP("cross_entropy", cross_entropy(x, other)),
               OP("nll_loss", nll_loss(x, labels)),
               OP("mse_loss", mse_loss(x, other)),
               OP("l1_loss", l1_loss(x, other)),
               OP("smooth_l1_loss", smooth_l1_loss(x, other)),
               OP("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits(x, other)),
               OP("reshape", x.reshape({6})),
               OP("permute", x.permute({1, 0})),
               OP("transpose", x.transpose(0, 1)),
               OP("slice", x.slice(0, 1)),
               OP("select", x[0]),
               OP("expand", x.expand({2, 2, 3})),
               OP("squeeze", x.squeeze()),
               OP("unsqueeze", x.unsqueeze(0)),
               OP("to", x.to(DType::float64)),
               OP("clone", x.clone()),
               OP("detach", x.detach()),
               OP("sum", x.sum()),
               OP("mean", x.mean(1)),
               OP("var", x.var()),
               OP("max", x.max()),
               OP("min", x.min(1).indices),
               OP("argmax", x.argmax()),
               OP("argmin", x.argmin(1)),
               OP("topk", x.topk(2).values)});
  expect_each(mask, {OP("logical_and", x & x), OP("logical_or", x | x), OP("logical_not", ~x)});
  expect_each(ones({1, 4, 4}),
              {OP("conv2d", conv2d(x, filter)), OP("max_pool2d", max_pool2d(x, 2)),
               OP("avg_pool2d", avg_pool2d(x, 2)), OP("adaptive_avg_pool2d", adaptive_avg_pool2d(x, 1)),
               OP("interpolate", interpolate(x, {.scale_factor = 2}))});
  expect_each(ones({1, 2, 2, 2}),
              {UNARY(dropout2d), OP("contiguous", x.contiguous(MemoryFormat::channels_last))});
#undef UNARY
#undef OP
}

TEST(Record, ShowsNumbersConstantsChangesInPlaceAndAUsersFunction) {
  EXPECT_EQ(text_of([](const Tensor& x) { return 2 * x + ones({3}); }),
            "%0 [2, 3] = mul(2, input)\n%1 [2, 3] = add(%0, constant [3])\n");
  const auto zeroed = [](const Tensor& x) {
    Tensor y = x.clone();
    y[0].zero_();
    return y;
  };
  EXPECT_THAT(text_of(zeroed), testing::EndsWith("%2 [2, 3] = changed_in_place(%0)\n"));
  EXPECT_EQ(text_of([](const Tensor& x) { return autograd::record("mine", zeros({1}), {x}, {}, {}); }),
            "%0 [1] = mine(input, is_user_defined=true)\n");
}

TEST(Record, FindsTheSizesThatFollowTheBatch) {
  const auto text_for_any_batch = [](const std::function<Tensor(const Tensor&)>& function) {
    nn::Sequential model{nn::Lambda(function)};
    return to_string(nn::record(model, ones({2, 2}), {.dynamic_batch = true}));
  };
  EXPECT_EQ(text_for_any_batch([](const Tensor& x) { return x.reshape({x.size(0), 1, 2}).transpose(0, 2); }),
            "0: %0 [-1, 1, 2] = reshape(input, shape=[-1, 1, 2])\n0: %1 [2, 1, -1] = transpose(%0, dim0=0, "
            "dim1=2)\n");
  expect_error([&] { text_for_any_batch([](const Tensor& x) { return x / x.size(0); }); },
               "the call of div in 0 differs");
  expect_error([&] { text_for_any_batch([](const Tensor& x) { return x.size(0) > 2 ? relu(x) : x; }); },
               "the call of relu in 0 differs");
}

TEST(Record, GoesOnAfterAnOpThrew) {
  const auto tries = [](const Tensor& x) {
    EXPECT_THROW(softmax(x, 7), Error);
    return relu(x);
  };
  EXPECT_EQ(text_of(tries), "%0 [2, 3] = relu(input)\n");
}

TEST(LayerErrors, NameThePathOfTheLayer) {
  auto model = nn::models::resnet18();
  expect_error([&] { model.get_submodule<nn::Layer>("layer3")(zeros({8, 64, 7, 7})); },
               "layer3.0.conv1: input [8, 64, 7, 7] has 64 channels, but weight [256, 128, 3, 3] expects 128 "
               "(in conv2d)");
  // Outside it again, an error is the op's alone.
  EXPECT_THAT([] { softmax(ones({1}), 3); }, testing::ThrowsMessage<Error>(testing::StartsWith("softmax: ")));
}

TEST(LayerErrors, NameEveryKindOfLayerWhetherFusedOrNot) {
  const auto expect_named = [](auto layer, const Tensor& input) {
    nn::Sequential inner(nn::Identity(), nn::Named("it", std::move(layer)));
    nn::Sequential model(nn::Named("outer", std::move(inner)));
    const auto is_named = testing::ThrowsMessage<Error>(testing::StartsWith("outer.it: "));
    EXPECT_THAT([&] { model(input); }, is_named) << model;
    model.get_submodule<nn::Sequential>("outer").append(nn::GELU());
    EXPECT_THAT([&] { model.forward(input); }, is_named) << model;
  };
  const Tensor row = ones({5});
  expect_named(nn::Conv2d(2, 2, 1), row);
  expect_named(nn::Linear(2, 2), row);
  expect_named(nn::BatchNorm1d(2), row);
  expect_named(nn::BatchNorm2d(2), ones({2, 3, 2, 2}));
  expect_named(nn::MaxPool2d(2), row);
  expect_named(nn::AvgPool2d(2), row);
  expect_named(nn::AdaptiveAvgPool2d(2), row);
  expect_named(nn::Upsample({.scale_factor = 2}), row);
  expect_named(nn::Flatten(), row);
  expect_named(nn::Softmax(1), row);
  expect_named(nn::LogSoftmax(1), row);
  expect_named(nn::Dropout2d(), row);
  expect_named(nn::Dropout(), row > 0);
  expect_named(nn::SiLU(), row > 0);
  expect_named(nn::LeakyReLU(), row > 0);
  expect_named(nn::Lambda([](const Tensor& x) { return x + ones({2}); }), row);
  expect_named(nn::models::cifar_resnet18(), row);
}

TEST(LayerErrors, NameAnUnregisteredLayerByItsType) {
  nn::Sequential teacher(nn::Linear(2, 2));
  teacher.requires_grad_(false);
  nn::Sequential model(nn::Lambda([&](const Tensor& x) { return teacher(x); }));
  expect_error([&] { model(ones({5})); }, "0.Sequential.0: input [5] has 5 features");
}

}  // namespace
}  // namespace wick::test
