#include <regex>

#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

/// Lets a test register what it likes.
struct Open : nn::Module {
  using Module::add;
  using Module::add_buffer;
  using Module::add_parameter;
};

Names names(const std::vector<nn::NamedModule>& modules) {
  Names result;
  for (const auto& [name, module] : modules) result.push_back(name);
  return result;
}

Tensor images() { return pattern({4, 2, 3, 3}, 0).to(DType::float32); }

static_assert(!std::is_assignable_v<nn::Layer&, nn::Linear> &&
              !std::is_assignable_v<nn::Module&, nn::Linear>);

TEST(Module, ListsItsOwnTensorsBeforeItsChildrens) {
  const Net net;
  EXPECT_EQ(keys(net.named_parameters()),
            Names({"block.scale", "block.conv.weight", "block.conv.bias", "block.norm.weight",
                   "block.norm.bias", "head.weight", "head.bias"}));
  EXPECT_EQ(keys(net.named_buffers()), Names({"block.offset", "block.norm.running_mean",
                                              "block.norm.running_var", "block.norm.num_batches_tracked"}));
  EXPECT_TRUE(is_same(net.parameters().at(5), net.head.weight()));
  EXPECT_TRUE(is_same(net.buffers().at(2), net.block.norm.running_var()));
}

TEST(Module, FindsItsChildrenAfterBeingMoved) {
  Net original;
  const Tensor before = original(images());
  Net net = std::move(original);
  expect_same(net(images()), before);
  EXPECT_EQ(names(net.named_children()), Names({"block", "head"}));
  EXPECT_EQ(names(net.named_modules()), Names({"", "block", "block.conv", "block.norm", "head"}));
  EXPECT_EQ(&net.named_modules().at(3).module, &net.block.norm);
  EXPECT_EQ(&net.get_submodule("block.conv"), &net.block.conv);
  EXPECT_EQ(&net.get_submodule<nn::Conv2d>("block.conv").weight(), &net.block.conv.weight());
  expect_error([&] { net.get_submodule<nn::Linear>("block.conv"); }, "\"block.conv\" is a Conv2d, and not");
  expect_error([&] { net.get_submodule("block.bn"); }, "Block has no child \"bn\"; it has conv, norm");
}

TEST(Module, ChildCanBeReplacedByAssignment) {
  Net net;
  net.head = nn::Linear(12, 5, {.bias = false});
  EXPECT_EQ(net(images()).shape(), Shape({4, 5}));
  EXPECT_TRUE(is_same(net.parameters().back(), net.head.weight()));
}

TEST(Module, SharedTensorIsOneParameterButTwoKeys) {
  Open model;
  model.add_parameter("tied", model.add("linear", nn::Linear(2, 3, {.bias = false})).weight());
  EXPECT_EQ(keys(model.named_parameters()), Names({"tied"}));
  EXPECT_EQ(keys(model.state_dict()), Names({"tied", "linear.weight"}));
  EXPECT_THAT(to_string(model), testing::EndsWith("Parameters: 6 (6 trainable, 0 frozen)"));
}

TEST(Module, RefusesBadNamesAndTensors) {
  Open model;
  model.add("child", nn::ReLU());
  model.add_parameter("weight", ones({1}));
  model.add_buffer("count", zeros({}));
  for (const std::string name : {"child", "weight", "count"}) {
    expect_error([&] { model.add(name, nn::ReLU()); }, "add: Open already has something named \"" + name);
    expect_error([&] { model.add_parameter(name, ones({1})); }, "names must be unique");
    expect_error([&] { model.add_buffer(name, ones({1})); }, "names must be unique");
  }
  expect_error([&] { model.add("", nn::ReLU()); }, "must not be empty");
  expect_error([&] { model.add_parameter("a.b", ones({1})); }, "\"a.b\" must not be empty or contain a dot");
  expect_error([&] { model.add("null", std::unique_ptr<nn::Layer>()); }, "null pointer");
  expect_error([&] { model.add_parameter("p", Tensor()); }, "undefined");
  expect_error([&] { model.add_parameter("p", arange(3)); }, "int64");
  expect_error([&] { model.add_parameter("p", ones({1}).requires_grad_() * 2); }, "must be a leaf");
  expect_error([&] { model.add_buffer("b", ones({1}).requires_grad_()); }, "a buffer has none");
  EXPECT_EQ(keys(model.state_dict()), Names({"weight", "count"}));
  EXPECT_EQ(names(model.named_children()), Names({"child"}));
}

TEST(Module, ModeReachesEveryChild) {
  Net net;
  EXPECT_TRUE(net.block.norm.is_training());
  net.eval();
  EXPECT_FALSE(net.is_training() || net.block.norm.is_training());
  net.block.train();
  EXPECT_TRUE(net.block.norm.is_training());
  EXPECT_FALSE(net.head.is_training());
}

TEST(Module, FrozenPartGetsNoGradient) {
  Net net;
  net.block.requires_grad_(false);
  net(images()).sum().backward();
  for (const auto& [name, parameter] : net.named_parameters()) {
    EXPECT_EQ(parameter.grad().defined(), name.starts_with("head")) << name;
  }
  net.zero_grad();
  EXPECT_FALSE(net.head.weight().grad().defined());
  net.requires_grad_();
  net(images()).sum().backward();
  EXPECT_TRUE(net.block.conv.weight().grad().defined());
}

TEST(Module, PassesFiniteDifferencesWhenCalledTwice) {
  manual_seed(0);
  Net net;
  net.to(DType::float64);
  const Tensor first = pattern({3, 2, 3, 3}, 1);
  const Tensor second = pattern({3, 2, 3, 3}, 2);
  EXPECT_NO_THROW(autograd::gradcheck([&](Inputs) { return net(first) * net(second); }, net.parameters()));
}

WICK_TARGET_SUITE(ModuleTo);

TEST_P(ModuleTo, ConvertsInPlace) {
  Net net;
  net.block.scale.requires_grad_(false);
  net(images()).sum().backward();
  const Tensor weight = net.block.conv.weight();
  const Tensor values = weight.detach().clone();
  net.to(target().dtype);
  net.to(target().device);

  for (const auto& [name, tensor] : net.state_dict()) {
    EXPECT_EQ(tensor.dtype(), name.ends_with("tracked") ? DType::int64 : target().dtype) << name;
    EXPECT_EQ(tensor.device(), target().device) << name;
  }
  expect_same(weight, target().place(values));
  EXPECT_TRUE(weight.is_contiguous(MemoryFormat::channels_last));
  EXPECT_EQ(weight.grad().dtype(), target().dtype);
  EXPECT_FALSE(net.block.scale.requires_grad());

  net.zero_grad();
  net(target().place(images())).sum().backward();
  EXPECT_EQ(weight.grad().dtype(), target().dtype);
}

TEST(Module, RefusedConversionChangesNothing) {
  Net net;
  const StateDict before = snapshot(net);
  expect_error([&] { net.to(DType::int64); }, "to: got int64, but a module's type must be floating");
  expect_error([&] { net.to(Device::cuda(99)); }, "cuda:99");
  expect_state(net, before);
}

TEST(ModuleList, HoldsModulesOfAnySignatureUnderPyTorchsKeys) {
  struct Gate : nn::Module {
    Tensor gain = add_parameter("gain", full({1}, 2.0));
    Tensor operator()(const Tensor& x, const Tensor& y) const { return x * gain + y; }
  };
  struct Gates : nn::Module {
    nn::ModuleList<Gate>& gates = add("gates", nn::ModuleList<Gate>());
    nn::ModuleList<>& heads = add("heads", nn::ModuleList<>());
  } model;
  model.gates.append(Gate());
  const Gate& last = model.gates.append(std::make_unique<Gate>());
  const nn::Linear& head = model.heads.append(nn::Linear(1, 2, {.bias = false}));
  EXPECT_EQ(keys(model.state_dict()), Names({"gates.0.gain", "gates.1.gain", "heads.0.weight"}));
  EXPECT_EQ(&model.gates[-1], &last);
  EXPECT_EQ(&model.heads[0], &head);
  Tensor y = ones({1});
  for (auto& gate : model.gates) y = gate(y, ones({1}));
  EXPECT_EQ(y.item(), 7);
  expect_error([&] { model.gates[2]; }, "ModuleList: got index 2, but has 2");
}

TEST(Module, PrintsAsPyTorchDoes) {
  using namespace nn;
  const Sequential model(Sequential(Conv2d(4, 8, {3, 5}, {2, 1, 2, 2, false}), BatchNorm2d(8), MaxPool2d(2)),
                         Conv2d(8, 64, 3), AvgPool2d({2, 3}, {.stride = 1, .padding = 1}),
                         AdaptiveAvgPool2d({2, 3}), Upsample({.scale_factor = 2}),
                         Upsample({.size = {3, 4}, .mode = InterpolateMode::bilinear}), Flatten(),
                         Linear(3, 2), BatchNorm1d(2, {0.001, 1, false, false}),
                         Sequential(ReLU(), LeakyReLU(), GELU(), SiLU(), Sigmoid(), Tanh(), Identity()),
                         Softmax(1), LogSoftmax(-1), Sequential());
  const StateDict expected = fixture("layers/printed");
  EXPECT_EQ(std::regex_replace(to_string(model), std::regex("  # .*|\nParameters.*"), ""),
            text(expected.at("text")));
  std::string joined;
  for (const std::string& key : keys(model.state_dict())) joined += joined.empty() ? key : " " + key;
  EXPECT_EQ(joined, text(expected.at("keys")));
}

TEST(Module, PrintsCountsAndTotals) {
  nn::Sequential model(Block(), nn::Dropout(), nn::Linear(1000, 1200), nn::Linear(nn::infer, 2));
  model[0].requires_grad_(false);
  EXPECT_EQ((std::ostringstream() << model).str(), R"(Sequential(
  (0): Block(  # 34
    (conv): Conv2d(2, 3, kernel_size=(2, 2), stride=(1, 1))  # 27
    (norm): BatchNorm2d(3, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True)  # 6
  )
  (1): Dropout(p=0.5)
  (2): Linear(in_features=1000, out_features=1200, bias=True)  # 1,201,200
  (3): Linear(in_features=infer, out_features=2, bias=True)
)
Parameters: 1,201,234 (1,201,200 trainable, 34 frozen))");
}

}  // namespace
}  // namespace wick::test
