// wick-mnist from the outside, on a small set that is easy to learn.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/recipes/process.h"
#include "tests/recipes/striped_mnist.h"
#include "tests/train/metrics.h"
#include "wick/tensor/io/file.h"

namespace wick::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

struct WickMnist : testing::Test {
  WickMnist() {
    write_striped_mnist(dir / "data", "train", 116);
    write_striped_mnist(dir / "data", "t10k", 25);
  }

  Ended run(Words flags) const {
    flags.insert(flags.begin(), {WICK_MNIST, "--batch-size", "10", "--device", "cpu"});
    return run_in(dir.path(), flags);
  }

  /// Trains the bare Sequential into `out`, and returns its metrics.
  std::vector<json> train(const std::string& out, Words flags) const {
    flags.insert(flags.begin(), {"--model", "sequential", "--out", out});
    const Ended ended = run(flags);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return read_metrics(dir / out);
  }

  std::string weights(const std::string& out) const { return read_file(dir / out / "model.safetensors"); }

  void expect_failure(const Words& flags, const std::string& text, int status = 1) const {
    const Ended ended = run(flags);
    EXPECT_EQ(ended.status, status);
    EXPECT_THAT(lines_of(ended.errors),
                ElementsAre(AllOf(testing::StartsWith("wick-mnist: "), HasSubstr(text))));
  }

  TempDir dir;
};

TEST_F(WickMnist, TrainsBothModelsIntoAFreshFolder) {
  const Ended ended = run({"--epochs", "2", "--keep-quirks"});
  ASSERT_EQ(ended.status, 0) << ended.errors;
  const Words lines = lines_of(ended.out);
  EXPECT_THAT(lines.at(0), AllOf(testing::StartsWith("cpu ("), HasSubstr(", fp32, 116 images in data/")));
  EXPECT_THAT(lines.at(1), HasSubstr("quirk: dropout"));
  EXPECT_THAT(ended.out, AllOf(HasSubstr("epoch 2  batch 10/12  mean loss"), Not(HasSubstr("\r"))));

  ASSERT_EQ(names_in(dir / "runs").size(), 1);
  const std::filesystem::path out = dir / "runs" / names_in(dir / "runs")[0];
  ASSERT_THAT(names_in(out), ElementsAre("module", "sequential"));
  for (const auto& [model, prefix] : {std::pair{"sequential", ""}, {"module", "model."}}) {
    EXPECT_THAT(names_in(out / model), ElementsAre("checkpoint.safetensors", HasSubstr("tfevents"),
                                                   "metrics.jsonl", "model.safetensors", "report.html"));
    const std::vector<json> records = read_metrics(out / model);
    ASSERT_EQ(records.size(), 25);
    EXPECT_NEAR(records.front().at("loss").get<double>(), std::log(10), 0.2);
    EXPECT_EQ(records.back().at("samples"), 25);
    EXPECT_GT(records.back().at("accuracy"), 0.9);

    const StateDict state = load(out / model / "model.safetensors");
    int64_t parameters = 0;
    for (const auto& [name, tensor] : state) parameters += tensor.numel();
    EXPECT_EQ(parameters, 34826);
    EXPECT_EQ(state.at(prefix + std::string("3.weight")).shape(), Shape({64, 32, 3, 3}));
  }

  for (int again = 0; again < 2; ++again) EXPECT_EQ(run({"--steps", "0", "--no-eval"}).status, 0);
  EXPECT_EQ(names_in(dir / "runs").size(), 3);
}

TEST_F(WickMnist, StartsFromKerassWeights) {
  EXPECT_TRUE(train("start", {"--steps", "0", "--no-eval"}).empty());
  const StateDict state = load(dir / "start" / "model.safetensors");
  for (const auto& [layer, fans] : {std::pair{"0", 9 + 9 * 32}, {"3", 9 * 32 + 9 * 64}, {"8", 1600 + 10}}) {
    const double bound = std::sqrt(6.0 / fans);
    EXPECT_NEAR(state.at(layer + std::string(".weight")).max().item(), 0.97 * bound, 0.03 * bound);
    EXPECT_THAT(state.at(layer + std::string(".bias")).to_vector<float>(), testing::Each(0));
  }
}

TEST_F(WickMnist, RepeatsForASeedAndRunsDropoutUnlessItKeepsTheQuirks) {
  EXPECT_EQ(train("first", {"--steps", "3", "--no-eval"}).size(), 3);
  train("again", {"--steps", "3"});
  train("seeded", {"--steps", "3", "--seed", "1"});
  EXPECT_TRUE(weights("first") == weights("again"));
  EXPECT_FALSE(weights("first") == weights("seeded"));

  // This copy does not tell its quirks, so it serves with them and without.
  save(load(dir / "first/model.safetensors"), dir / "first.pt");
  // From given weights, the seed can only reach the loss through dropout.
  const auto first_loss = [&](const char* seed, const char* flag) {
    return train("next", {"--overwrite", "--init", "first.pt", "--steps", "1", "--seed", seed, flag})
        .at(0)
        .at("loss")
        .get<double>();
  };
  EXPECT_EQ(first_loss("1", "--keep-quirks"), first_loss("2", "--keep-quirks"));
  EXPECT_NE(first_loss("1", "--no-eval"), first_loss("2", "--no-eval"));
}

TEST_F(WickMnist, BothModelsResumeWithTheirFlags) {
  ASSERT_EQ(run({"--out", "unbroken", "--lr", "0.002", "--keep-quirks"}).status, 0);
  ASSERT_EQ(run({"--out", "out", "--lr", "0.002", "--keep-quirks", "--steps", "2"}).status, 0);
  for (const std::string model : {"/sequential", "/module"})
    EXPECT_FALSE(weights("out" + model) == weights("unbroken" + model));
  EXPECT_EQ(run({"--out", "out", "--resume"}).errors, "");
  for (const std::string model : {"/sequential", "/module"})
    EXPECT_TRUE(weights("out" + model) == weights("unbroken" + model));
}

TEST_F(WickMnist, InitRestoresWhatWasSaved) {
  const json trained = train("first", {"--steps", "4"}).back();
  const json loaded = train("second", {"--steps", "0", "--init", "first/model.safetensors"}).back();
  EXPECT_EQ(loaded.at("loss"), trained.at("loss"));
  expect_failure({"--model", "module", "--init", "first/model.safetensors"}, "model.0.weight");
  expect_failure({"--init", "first/model.safetensors"}, "choose one with --model");
}

TEST_F(WickMnist, PrecisionsAgreeRoughlyButNotExactly) {
  train("start", {"--steps", "0", "--no-eval"});
  const auto first_loss = [&](const char* precision) {
    return train(precision, {"--init", "start/model.safetensors", "--steps", "2", "--precision", precision})
        .at(0)
        .at("loss")
        .get<double>();
  };
  const double single = first_loss("fp32");
  EXPECT_THAT(first_loss("fp64"), AllOf(testing::DoubleNear(single, 1e-5), testing::Ne(single)));
  EXPECT_THAT(first_loss("bf16"), AllOf(testing::DoubleNear(single, 2e-2), testing::Ne(single)));
  EXPECT_EQ(load(dir / "fp64" / "model.safetensors").at("0.weight").dtype(), DType::float64);
  EXPECT_EQ(load(dir / "bf16" / "model.safetensors").at("0.weight").dtype(), DType::float32);
}

TEST_F(WickMnist, ChecksEverythingBeforeTheFirstStep) {
  write_file(dir / "out/module/metrics.jsonl", "another run");
  expect_failure({"--out", "out"}, "--overwrite");
  EXPECT_FALSE(std::filesystem::exists(dir / "out/sequential/metrics.jsonl"));
  EXPECT_EQ(read_file(dir / "out/module/metrics.jsonl"), "another run");

  expect_failure({"--data", "absent"}, "found nothing in absent");
  expect_failure({"--model", "module", "--init", "absent"}, "absent");
  write_file(dir / "data/t10k-images-idx3-ubyte", "<html>");
  expect_failure({}, "HTML page");
  EXPECT_THAT(names_in(dir.path()), ElementsAre("data", "out"));
}

TEST_F(WickMnist, ADivergedRunStopsAndKeepsTheOldWeights) {
  train("out", {"--steps", "1"});
  const std::string before = weights("out");
  expect_failure({"--model", "sequential", "--out", "out", "--overwrite", "--lr", "1e30"},
                 "the loss at step 2 is", 3);
  EXPECT_TRUE(read_metrics(dir / "out").at(1).at("loss").is_null());
  EXPECT_TRUE(weights("out") == before);
}

}  // namespace
}  // namespace wick::test
