#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

/// The state of another Net, in which the buffers too have moved.
StateDict trained_state() {
  Net net;
  net(randn({4, 2, 3, 3}));
  return net.state_dict();
}

StateDict prefixed(const std::string& prefix, const StateDict& state) {
  StateDict result;
  for (const auto& [key, tensor] : state) result.set(prefix + key, tensor);
  return result;
}

TEST(ModuleState, IsDetachedButShared) {
  const Net net;
  const Tensor weight = net.state_dict().at("head.weight");
  EXPECT_FALSE(weight.requires_grad());
  EXPECT_EQ(weight.data_ptr(), net.head.weight().data_ptr());
}

TEST(ModuleState, LoadingCopiesAndConverts) {
  StateDict state;
  for (const auto& [key, tensor] : trained_state()) {
    state.set(key,
              laid_out(is_floating(tensor.dtype()) ? tensor.to(DType::float64) : tensor, Layout::scattered));
  }
  Net net;
  const void* const address = net.block.conv.weight().data_ptr();
  const nn::IncompatibleKeys incompatible = net.load_state_dict(state);
  EXPECT_TRUE(incompatible.missing_keys.empty() && incompatible.unexpected_keys.empty());
  expect_state(net, state);
  EXPECT_EQ(net.block.conv.weight().data_ptr(), address);
  EXPECT_EQ(net.block.conv.weight().dtype(), DType::float32);
  EXPECT_TRUE(net.block.conv.weight().requires_grad());
}

TEST(ModuleState, ErrorListsEveryFaultAndChangesNothing) {
  StateDict state = trained_state();
  state.erase("block.scale");
  state.erase("head.bias");
  state.set("extra", ones({1}));
  state.set("head.weight", ones({5, 12}));
  state.set("block.offset", ones({}));
  Net net;
  const StateDict before = snapshot(net);
  for (const bool strict : {true, false}) {
    expect_error([&] { net.load_state_dict(state, {.strict = strict}); },
                 "load_state_dict: the state does not fit the module, so nothing was loaded\n"
                 "  missing (2): block.scale, head.bias\n"
                 "  unexpected (1): extra\n"
                 "  wrong shape (2): block.offset is [] but the module's is [1], "
                 "head.weight is [5, 12] but the module's is [2, 12]");
  }
  expect_state(net, before);
}

TEST(ModuleState, OnlyLenientLoadingPassesOverKeys) {
  const StateDict full = trained_state();
  StateDict fewer = full;
  fewer.erase("head.bias");
  StateDict more = full;
  more.set("extra", ones({1}));
  Net net;
  expect_error([&] { net.load_state_dict(fewer); }, "missing (1): head.bias");
  expect_error([&] { net.load_state_dict(more); }, "unexpected (1): extra");

  StateDict expected = full;
  expected.set("head.bias", net.head.bias().detach().clone());
  EXPECT_EQ(net.load_state_dict(fewer, {.strict = false}).missing_keys, Names({"head.bias"}));
  expect_state(net, expected);
  EXPECT_EQ(net.load_state_dict(more, {.strict = false}).unexpected_keys, Names({"extra"}));
  expect_state(net, full);
}

TEST(ModuleState, NoMatchAtAllIsAlwaysAnError) {
  Net net;
  expect_error([&] { net.load_state_dict(prefixed("net_", trained_state()), {.strict = false}); }, "no key");
  expect_error([&] { net.load_state_dict({}, {.strict = false}); }, "no key");
  EXPECT_NO_THROW(nn::ReLU().load_state_dict({}));
}

TEST(ModuleState, PyTorchsWrappersAreSeenThrough) {
  const StateDict state = trained_state();
  for (const char* prefix : {"module.", "_orig_mod.", "module._orig_mod.module."}) {
    Net net;
    net.load_state_dict(prefixed(prefix, state));
    expect_state(net, state);
  }
  nn::Sequential compiled_inside(nn::Named("module", Net()));
  compiled_inside.load_state_dict(prefixed("module.module._orig_mod.", state));
  expect_state(compiled_inside, prefixed("module.", state));
}

TEST(ModuleState, ExactKeyWinsOverAWrappedOne) {
  nn::Linear linear(1, 1, {.bias = false});
  const StateDict state{{"module.weight", zeros({1, 1})}, {"weight", ones({1, 1})}};
  EXPECT_EQ(linear.load_state_dict(state, {.strict = false}).unexpected_keys, Names({"module.weight"}));
  EXPECT_EQ(linear.weight().item(), 1);
}

TEST(ModuleState, BatchNormsCounterMayBeAbsentOrAList) {
  const std::string key = "block.norm.num_batches_tracked";
  StateDict state = trained_state();
  Net net;
  state.set(key, tensor({7}));
  net.load_state_dict(state);
  state.erase(key);
  net.load_state_dict(state);
  EXPECT_EQ(net.state_dict().at(key).item<int64_t>(), 7);
}

}  // namespace
}  // namespace wick::test
