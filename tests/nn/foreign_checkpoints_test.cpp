// The checkpoints of other people's training scripts, which tests/fixtures/checkpoints.py recorded.
#include "tests/fuzz/seed.h"
#include "tests/tensor/io/recorded.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/sequential.h"
#include "wick/nn/weights_file.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

struct ForeignCheckpoint : ReaderTest {
  /// Loads the case as --init and load_pretrained do, and returns the notices.
  std::string load_case(const std::string& name, const LoadFileOptions& options = {}) {
    replace_file(path, recorded_file(name));
    return notices_of(
        [&] { model.load_state_dict(nn::load_weights("test", path, model.state_dict(), options)); });
  }

  std::string notices_of(const std::function<void()>& action) {
    for (const Tensor& parameter : model.parameters()) parameter.detach().zero_();
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(action());
    return testing::internal::GetCapturedStderr();
  }

  nn::Sequential model{nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3)};
};

TEST_F(ForeignCheckpoint, GivesItsWeightsWhateverElseItHolds) {
  for (const std::string& name : cases_under("checkpoints/fitting")) {
    SCOPED_TRACE(name);
    offer_seed("torch_file", recorded_file(name));
    load_case(name);
    expect_same_tensors(model.state_dict(), recorded_tensors(name));
    if (name.find("other_types") != std::string::npos) {
      expect_error([&] { load(path); }, "\"scale\" has the type");
      EXPECT_EQ(load(path, {.key = "encoder"}).size(), 7);
      continue;
    }
    notices_of([&] { model.load_state_dict(load(path)); });
    expect_same_tensors(model.state_dict(), recorded_tensors(name));
  }
}

TEST_F(ForeignCheckpoint, SaysWhatWasTaken) {
  EXPECT_EQ(load_case("checkpoints/fitting/torchvision"), "");
  EXPECT_EQ(load_case("checkpoints/fitting/model_in_model"),
            "notice: took the 7 tensors behind \"model.\"\n");
  EXPECT_EQ(load_case("checkpoints/fitting/averaged"),
            "notice: took the 7 tensors of an averaged model, and left out \"n_averaged\"\n");
  EXPECT_EQ(load_case("checkpoints/fitting/other_types"),
            "notice: took the 7 tensors behind \"encoder.\", and left out \"scale\" and 4 more\n");
  load_case("checkpoints/fitting/lightning");
  EXPECT_THAT(model.load_state_dict(load(path)).unexpected_keys, testing::ElementsAre("criterion.weight"));
}

TEST_F(ForeignCheckpoint, TwoCandidatesAreAnErrorWhoseKeyThenChooses) {
  replace_file(path, recorded_file("checkpoints/moco"));
  const char* const both = R"(under both "module.encoder_k" and "module.encoder_q" fit)";
  expect_error([&] { nn::load_weights("test", path, model.state_dict()); }, both);
  expect_error([&] { model.load_state_dict(load(path), {.strict = false}); }, both);
  expect_error([&] { nn::load_weights("test", path, model.state_dict(), {.key = "state_dict"}); },
               R"({.key = "state_dict.module.encoder_k"})");
  EXPECT_EQ(load_case("checkpoints/moco", {.key = "module.encoder_q"}), "");
  expect_same_tensors(model.state_dict(), recorded_tensors("checkpoints/moco"));
}

TEST_F(ForeignCheckpoint, IsStillStrictBehindAPrefix) {
  StateDict state;
  for (const auto& [key, tensor] : model.state_dict()) state.set("net." + key, tensor);
  state.erase("net.0.bias");
  state.set("net.2.weight", ones({1}));
  expect_error([&] { model.load_state_dict(state); }, "missing (1): 0.bias\n  unexpected (1): 2.weight");
}

TEST_F(ForeignCheckpoint, WeightsThatOnlyPythonCanOpenAreNeverLeftOutUnnoticed) {
  for (const auto& [name, cause] :
       {std::pair("checkpoints/module_inside", R"("model" needs "torch.nn.modules.linear.Linear")"),
        std::pair("checkpoints/object_alone", R"(it needs "argparse.Namespace")"),
        std::pair("checkpoints/plain_pickle", "write them with torch.save")}) {
    replace_file(path, recorded_file(name));
    expect_error([&] { load(path); }, cause);
  }
}

TEST_F(ForeignCheckpoint, SurvivesDamage) {
  for (const std::string& name : cases_under("checkpoints/fitting"))
    expect_survives_damage(recorded_file(name), 100, [&] { load(path); });
}

}  // namespace
}  // namespace wick::test
