// What export_onnx refuses and what it leaves alone. check.py holds its files to ONNX Runtime.
#include "wick/graph/onnx/export.h"

#include <gmock/gmock.h>

#include <thread>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/short_run.h"
#include "wick/autograd/function.h"
#include "wick/data/image_folder.h"
#include "wick/graph/call.h"
#include "wick/nn/activation.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/dropout.h"
#include "wick/nn/flatten.h"
#include "wick/nn/lambda.h"
#include "wick/nn/linear.h"
#include "wick/nn/onnx.h"
#include "wick/nn/pool.h"
#include "wick/nn/sequential.h"
#include "wick/ops/batch_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/conv.h"
#include "wick/ops/conv1d.h"
#include "wick/ops/dropout.h"
#include "wick/ops/pool.h"
#include "wick/ops/relu.h"
#include "wick/tensor/error.h"
#include "wick/tensor/random.h"
#include "wick/train/onnx.h"

namespace wick::test {
namespace {

using X = const Tensor&;
using testing::ElementsAre;
using testing::HasSubstr;

struct Export : testing::Test {
  /// The function is the layer "body.odd".
  void expect_refused(const std::function<Tensor(X)>& function, std::string_view text) {
    nn::Sequential model(
        nn::Named("body", nn::Sequential(nn::Identity(), nn::Named("odd", nn::Lambda(function)))));
    expect_error([&] { export_onnx(model, example, path); }, text);
    EXPECT_THAT(names_in(dir.path()), testing::IsEmpty()) << text;
  }

  TempDir dir;
  std::filesystem::path path = dir / "model.onnx";
  Tensor example = zeros({1, 3});
};

TEST_F(Export, RefusesAUsersFunctionHoweverItComputes) {
  expect_refused([](X x) { return autograd::record("mine", x * x, {x}, {}, {}); },
                 "export_onnx: the call of mine in body.odd is of a user-defined function");
  const auto by_hand = [](X x) { return autograd::record("mine", full({}, *x.data<float>()), {x}, {}, {}); };
  expect_refused(by_hand, "the call of mine in body.odd is of a user-defined function");
}

TEST_F(Export, RefusesAnOpThatHasNoRule) {
  const auto novel = [](X x) {
    return graph::call("novel", {x}, {}, std::function<Tensor()>([&] {
                         graph::is_watched();
                         return x * 2;
                       }));
  };
  expect_refused(novel, "the call of novel in body.odd is of an op that the exporter does not know");
}

TEST_F(Export, RefusesAValueReadBackToTheHost) {
  expect_refused([](X x) { return x * x.max().item(); }, "the call of item in body.odd reads a value back");
  expect_refused([](X x) { return x * x.to_vector<float>()[0]; }, "the call of to_vector in body.odd reads");
  expect_refused([](X x) { return x + from_blob(x.data_ptr(), {3}); },
                 "the call of data_ptr in body.odd reads");
  expect_refused([](X x) { return equal(x, -1 * x) ? x : relu(x); }, "in body.odd reads a value back");
}

TEST_F(Export, RefusesAGraphThatDiffersBetweenBatches) {
  expect_refused([](X x) { return x / x.size(0); },
                 "export_onnx: the call of div in body.odd differs between two");
  expect_refused([](X x) { return x.size(0) == 1 ? relu(x) : x * 2; }, "the call of mul in body.odd differs");
  expect_refused([](X x) { return x.squeeze(); }, "the call of squeeze in body.odd differs");
  expect_refused([](X x) { return x + arange(x.size(0)).unsqueeze(1); },
                 "the call of add in body.odd takes a tensor that differs between two sizes of batch");
  expect_refused([](X x) { return x.split(8)[0]; },
                 "the call of split in body.odd needs a fixed size in dimension 0");
  expect_refused([](X x) { return x.sum().expand({x.size(0) * x.size(0)}); }, "not as a multiple of it");
  const auto picks = [](X x) { return std::vector{relu(x), x * 2}[x.size(0) % 2]; };
  expect_refused(picks, "returns another tensor for another size of batch");
}

TEST_F(Export, TakesASliceAlongTheBatchOnlyIfItsLengthLiesOnALine) {
  constexpr int64_t open = std::numeric_limits<int64_t>::max();
  const auto exports = [&](int64_t start, int64_t end, int64_t step) {
    nn::Lambda model([&](X x) { return x.slice(0, start, end, step); });
    try {
      export_onnx(model, example, path);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("cuts along the batch"));
      return false;
    }
    return true;
  };
  const std::vector<int64_t> bounds{-open - 1, -4, -2, -1, 0, 1, 2, 4, open};
  for (const int64_t start : bounds) {
    for (const int64_t end : bounds) {
      for (const int64_t step : {1, 2, 4}) {
        if (!exports(start, end, step)) continue;
        const auto length = [&](int64_t batch) { return zeros({batch}).slice(0, start, end, step).size(0); };
        for (int64_t batch = 3; batch < 12; ++batch)
          EXPECT_EQ(length(batch) - length(batch - 1), length(2) - length(1))
              << start << ":" << end << ":" << step;
      }
    }
  }
  EXPECT_TRUE(exports(0, 1, 1) && exports(1, open, 1) && exports(-1, open, 1) && exports(0, -1, 1));
}

TEST_F(Export, RefusesASizeThatOnlySmallBatchesPutOnALine) {
  expect_refused([](X x) { return x.slice(0, 0, 4).var(0, {.correction = 0}); },
                 "the call of slice in body.odd cuts along the batch");
  expect_refused([](X x) { return x.transpose(0, 1).slice(-1, -4); }, "cuts along the batch");
  expect_refused(
      [](X x) { return conv1d(x.transpose(0, 1).unsqueeze(0), ones({1, 3, 1}), {}, {.stride = 4}); },
      "the call of conv1d in body.odd needs a fixed size");
  expect_refused([](X x) { return conv2d(x.unsqueeze(0), ones({1, 1, 1, 1}), {}, {.stride = {4, 1}}); },
                 "the call of conv2d in body.odd needs a fixed size");
  expect_refused([](X x) { return max_pool2d(x.unsqueeze(0), 1, {.stride = 4}); }, "needs a fixed size");
  expect_refused([](X x) { return x.chunk(4)[0]; }, "chunk in body.odd");
  expect_refused([](X x) { return x.topk(std::min<int64_t>(x.size(0), 4), {.dim = 0}).values; },
                 "topk in body.odd differs");
}

TEST_F(Export, RefusesWhatAnotherThreadMadeOfTheInput) {
  const auto aside = [](X x) {
    Tensor mean;
    std::thread([&] { mean = x.to(DType::float32).mean(); }).join();
    return x.to(DType::float32) - mean;
  };
  for (const DType dtype : {DType::float32, DType::uint8, DType::int64, DType::boolean}) {
    for (const int value : {0, 1}) {
      example = full({1, 3}, value).to(dtype);
      expect_refused(aside, "the call of sub in body.odd takes a tensor that differs");
    }
  }
  expect_refused([](X) { return ones({2}); }, "does not come from its input");
}

TEST_F(Export, RefusesRandomNumbersAndKeepsTheirState) {
  const Tensor state = get_rng_state();
  expect_refused([](X x) { return x + randn({3}); }, "the call of randn in body.odd draws random numbers");
  expect_refused([](X x) { return x * dropout(ones({3})); }, "the call of dropout in body.odd draws random");
  expect_same(get_rng_state(), state);
}

TEST_F(Export, RefusesAChangeThroughAView) {
  const auto fills_a_part = [](X x) {
    Tensor y = zeros({2, x.size(0), 3});
    y[0] += x;
    return relu(y);
  };
  expect_refused(fills_a_part, "the call of relu in body.odd takes a tensor that was changed in place");
}

TEST_F(Export, RefusesAChangeOfStateBeforeItHappens) {
  const Tensor state = ones({3});
  const auto expect_kept = [&](const std::function<Tensor(X)>& change, const std::string& op) {
    expect_refused([&](X x) { return x + change(x); },
                   "the call of " + op + " in body.odd changes a tensor that outlives");
    expect_same(state, ones({3}));
  };
  expect_kept([&](X) { return state.mul_(2); }, "mul_");
  expect_kept([&](X x) { return state += x[0] + 1; }, "+=");
  expect_kept([&](X x) { return batch_norm(x, state, state, {.training = true}); }, "batch_norm");
}

TEST_F(Export, LeavesTheModelAndTheExampleAsTheyWere) {
  nn::Sequential model(nn::Lambda([](X x) { return x += 1; }), nn::Linear(3, 4), nn::BatchNorm1d(4),
                       nn::Dropout(), nn::Dropout());
  model[4].eval();
  StateDict before;
  for (const auto& [key, tensor] : model.state_dict()) before.set(key, tensor.clone());
  const Tensor random_state = get_rng_state();
  export_onnx(model, example, path);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("model.onnx"));
  for (const auto& [key, tensor] : model.state_dict()) expect_same(tensor, before.at(key));
  expect_same(get_rng_state(), random_state);
  expect_same(example, zeros({1, 3}));
  EXPECT_TRUE(model[2].is_training());
  EXPECT_FALSE(model[4].is_training());
}

TEST_F(Export, HoldsWhatAHookMakesOfAnOutput) {
  nn::Sequential model(nn::Linear(3, 4));
  model[0].register_forward_hook([](X, X y) { return relu(y); });
  export_onnx(model, example, path);
  EXPECT_THAT(read_file(path), HasSubstr("Relu"));
}

TEST_F(Export, WritesTheSameFileFromAGpuAndFromFloat64) {
  nn::Sequential model(nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(), nn::Flatten(), nn::Linear(8, 2));
  const auto file_for = [&](const TensorOptions& options) {
    model.to(*options.dtype);
    model.to(options.device);
    export_onnx(model, zeros({1, 3, 3, 3}, options), path);
    return read_file(path);
  };
  const std::string expected = file_for({DType::float32});
  EXPECT_TRUE(file_for({DType::float64}) == expected);
  if (!is_available(Device::cuda())) GTEST_SKIP() << "there is no GPU";
  EXPECT_TRUE(file_for({DType::float32, Device::cuda()}) == expected);
}

TEST_F(Export, AFullDiskLeavesTheOlderFilesAndNoOther) {
  const auto write = [&](int64_t most_bytes) {
    const Tensor weight = randn({1000, 1, 3});
    graph::onnx::export_function([&](X x) { return x * weight; }, {}, example, path,
                                 {.most_bytes = most_bytes});
  };
  for (const int64_t most_bytes : {1 << 20, 1000}) {
    const FullDisk disk(5000);
    EXPECT_THROW(write(most_bytes), Error);
    EXPECT_THAT(names_in(dir.path()), testing::IsEmpty());
  }
  write(1000);
  const std::string weights = read_file(dir / "model.onnx.data");
  EXPECT_EQ(weights.size(), 12000);
  const FullDisk disk(5000);
  EXPECT_THROW(write(1000), Error);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("model.onnx", "model.onnx.data"));
  EXPECT_EQ(read_file(dir / "model.onnx.data"), weights);
}

TEST_F(Export, ReplacesBothFilesOfAPairOrNeither) {
  namespace fs = std::filesystem;
  const auto write = [&](int64_t rows) {
    const Tensor weight = randn({rows, 1, 3});
    graph::onnx::export_function([&](X x) { return x * weight; }, {}, example, path, {.most_bytes = 1000});
  };
  const fs::path weights = dir / "model.onnx.data";
  for (const auto& [blocked, other] : {std::pair(path, weights), std::pair(weights, path)}) {
    write(1000);
    const std::string older = read_file(other);
    fs::remove(blocked);
    fs::create_directory(blocked);
    expect_error([&] { write(2000); }, "is not a regular file");
    EXPECT_TRUE(read_file(other) == older);
    EXPECT_THAT(names_in(dir.path()), ElementsAre("model.onnx", "model.onnx.data"));
    fs::remove(other);
    expect_error([&] { write(2000); }, "is not a regular file");
    EXPECT_FALSE(fs::exists(other));
    fs::remove(blocked);
  }
  write(1000);
  fs::permissions(weights, fs::perms::owner_all);
  write(2000);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("model.onnx", "model.onnx.data"));
  EXPECT_EQ(fs::file_size(weights), 24000);
  EXPECT_EQ(fs::status(weights).permissions(), fs::perms::owner_all);
}

TEST_F(Export, ARunWhosePreprocessingNoFileCanHoldLeavesOnlyAsABareModel) {
  using namespace data;
  write_file(dir / "set/a/0.ppm", "P6 1 1 255\nabc");
  nn::Sequential model(nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(3, 1));
  save_run(dir / "run", model, ImageFolder(dir / "set"));
  const Resize fit({4, 4});
  for (const auto& [steps, text] : std::vector<std::pair<std::vector<Transform>, std::string>>{
           {{CenterCrop(4), ToTensor()}, "does not start by resizing"},
           {{Resize(4), ToTensor()}, "does not then crop"},
           {{fit, ToTensor(), fit}, "has a Resize"},
           {{fit, ToTensor(), Lambda([](X x) { return x; })}, "has a Lambda"}}) {
    const training::Classifier classifier(dir / "run", model, {.preprocessing = Compose(steps)});
    expect_error([&] { export_onnx(classifier, path); }, text);
    EXPECT_FALSE(std::filesystem::exists(path));
    export_onnx(classifier, path, {.raw = true});
    EXPECT_THAT(read_file(path), HasSubstr(to_string(classifier.preprocessing())));
    std::filesystem::remove(path);
  }
}

TEST_F(Export, ChecksItsArguments) {
  nn::Linear model(3, 4);
  expect_error([&] { export_onnx(model, example, dir / "model.safetensors"); }, "must end in .onnx");
  expect_error([&] { export_onnx(model, zeros({0, 3}), path); },
               "must be a batch [N, ...] that is not empty");
  expect_error([&] { export_onnx(model, example, dir / "absent/model.onnx"); }, "absent");
  EXPECT_THAT(names_in(dir.path()), testing::IsEmpty());
}

}  // namespace
}  // namespace wick::test
