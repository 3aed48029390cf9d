// A Classifier inside an application: pixels in the caller's memory, and many callers.
#include "wick/train/classifier.h"

#include <gtest/gtest.h>

#include <thread>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/short_run.h"
#include "wick/nn/conv.h"
#include "wick/nn/flatten.h"
#include "wick/nn/linear.h"
#include "wick/nn/sequential.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using training::ChannelOrder;
using training::Classifier;

struct Served : testing::Test {
  Served() { manual_seed(0); }

  Classifier classifier_for(const data::Transform& transform) {
    save_run(dir / "run", net, {zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1})});
    return {dir / "run", net, {.preprocessing = transform}};
  }

  TempDir dir;
  nn::Sequential net{nn::Conv2d(3, 4, 3), nn::Flatten(), nn::Linear(4 * 6 * 6, 2)};
  data::Transform usual = data::Compose({data::Resize(10), data::CenterCrop(8), data::ToTensor(),
                                         data::Normalize({0.1, 0.5, 0.9}, {0.1, 0.2, 0.3})});
};

TEST_F(Served, TakesPixelsInEitherOrderWithAnyRowStride) {
  using namespace data;
  const std::vector<Transform> transforms{usual, Compose({Pad(1), CenterCrop(8), ToTensor()}),
                                          Compose({Grayscale(3), Resize({8, 8}), ToTensor()}),
                                          Compose({ToTensor(), Normalize({0, 0.5, 1}, {1}), Resize({8, 8})})};
  constexpr int64_t height = 9;
  constexpr int64_t width = 13;
  const Tensor image = randint(0, 256, {3, height, width}, {DType::uint8});
  const std::vector<uint8_t> planes = image.to_vector<uint8_t>();
  classifier_for(usual);
  for (const Transform& transform : transforms) {
    const Classifier classifier(dir / "run", net, {.preprocessing = transform});
    for (const int64_t row_stride : {0, 39, 64, -41}) {
      for (const ChannelOrder order : {ChannelOrder::rgb, ChannelOrder::bgr}) {
        const int64_t step = row_stride == 0 ? 3 * width : row_stride;
        std::vector<uint8_t> memory((height - 1) * std::abs(step) + 3 * width, 77);
        uint8_t* const top = memory.data() + (step < 0 ? (1 - height) * step : 0);
        for (int64_t i = 0; i < image.numel(); ++i) {
          const int64_t channel = i / (height * width);
          top[i / width % height * step + i % width * 3 +
              (order == ChannelOrder::bgr ? 2 - channel : channel)] = planes[i];
        }
        const std::vector<uint8_t> before = memory;
        expect_same(classifier.probabilities({top, height, width, order, row_stride}),
                    classifier.probabilities(image));
        EXPECT_EQ(memory, before);
      }
    }
  }
}

TEST_F(Served, CopiesNoFrame) {
  const Classifier classifier = classifier_for(usual);
  constexpr int64_t side = 1000;
  const std::vector<uint8_t> frame(side * 3072);
  for (const ChannelOrder order : {ChannelOrder::rgb, ChannelOrder::bgr}) {
    reset_peak_memory_stats();
    const int64_t before = memory_stats().allocated;
    classifier.probabilities({frame.data(), side, side, order, 3072});
    EXPECT_LT(memory_stats().peak_allocated - before, side * side);
  }
}

TEST_F(Served, RefusesPixelsThatCannotBeRight) {
  const Classifier classifier = classifier_for(usual);
  const std::vector<uint8_t> frame(300);
  const auto expect_refusal = [&](const training::Pixels& pixels, std::string_view text) {
    expect_error([&] { classifier.probabilities(pixels); }, text);
  };
  expect_refusal({nullptr, 10, 10, ChannelOrder::rgb}, "the pixels' data is null");
  expect_refusal({frame.data(), 0, 10, ChannelOrder::rgb}, "the pixels are 0 x 10");
  expect_refusal({frame.data(), INT64_MAX, 2, ChannelOrder::rgb}, "but 1 to");
  expect_refusal({frame.data(), 10, 10, {}}, "the pixels have no order");
  expect_refusal({frame.data(), 10, 10, ChannelOrder::bgr, 10},
                 "it counts bytes, and a row of 10 pixels has 30");
}

TEST_F(Served, GivesEachOfEightCallersItsOwnProbabilities) {
  constexpr int callers = 8;
  const Classifier classifier = classifier_for(usual);
  const Tensor frames = randint(0, 256, {callers, 12, 12, 3}, {DType::uint8});
  const auto classify = [&](int i) {
    return classifier.probabilities({frames[i].data<uint8_t>(), 12, 12, ChannelOrder::bgr});
  };
  std::vector<Tensor> results(callers);
  std::vector<std::jthread> threads;
  threads.reserve(callers);
  for (int i = 0; i < callers; ++i) {
    threads.emplace_back([&, i] {
      for (int call = 0; call < 20; ++call) results[i] = classify(i);
    });
  }
  threads.clear();
  for (int i = 0; i < callers; ++i) expect_same(results[i], classify(i));
}

}  // namespace
}  // namespace wick::test
