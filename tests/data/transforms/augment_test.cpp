// Warps, the ops of RandAugment and TrivialAugmentWide, erasing and masks, against torchvision.
#include <map>
#include <set>

#include "tests/data/histograms.h"
#include "tests/data/transforms/images.h"
#include "tests/support/expect.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"

namespace wick::test {
namespace {

using namespace data;
using Kind = AugmentOp::Kind;

/// Pillow has no floats, and torchvision no bicubic warp of them.
void expect_warped(const std::function<Tensor(const Tensor&)>& change, const StateDict& expected) {
  const Tensor image = noise(expected.at("bytes").shape());
  expect_same(change(image), expected.at("bytes"));
  if (expected.contains("floats")) {
    EXPECT_EQ(difference(change(floats_of(image)), expected.at("floats"), 1e-5), "");
  }
}

TEST(Augment, EveryOpGivesPillowsBytes) {
  std::set<Kind> kinds;
  for (const std::string& name : cases_under("augment/ops")) {
    SCOPED_TRACE(name);
    const StateDict expected = fixture(name);
    const std::vector<double> settings = expected.at("settings").to_vector<double>();
    const AugmentOp op{static_cast<Kind>(settings[0]), settings[1]};
    Tensor image = noise(expected.at("bytes").shape());
    if (op.kind >= Kind::autocontrast) image = (image / 2).to(DType::uint8).add_(40);
    // A crop leaves gaps between the rows.
    const Tensor cropped = CenterCrop({image.size(1), image.size(2)})(Pad(2)(image));
    expect_same(apply_op(cropped, op, static_cast<InterpolationMode>(settings[2]), 77), expected.at("bytes"));
    kinds.insert(op.kind);
  }
  EXPECT_EQ(std::ssize(kinds), AugmentOp::kinds);
}

TEST(Augment, MagnitudesAreTorchvisionsInEveryBin) {
  const StateDict expected = fixture("augment/magnitudes");
  for (int row = 0; row < AugmentOp::kinds; ++row) {
    const auto kind = static_cast<Kind>(row);
    const auto expect_bins = [&](const char* part, const std::function<double(int64_t)>& magnitude) {
      const std::vector<double> bins = expected.at(part).select(0, row).to_vector<double>();
      for (int64_t bin = 0; bin < std::ssize(bins); ++bin)
        EXPECT_NEAR(magnitude(bin), bins[bin], 2e-7 * bins[bin]) << part << ", op " << row << ", bin " << bin;
    };
    expect_bins("wide", [&](int64_t bin) { return magnitude_of(step::TrivialAugmentWide{}, kind, bin); });
    expect_bins("224x331",
                [&](int64_t bin) { return magnitude_of(step::RandAugment{{2, bin}}, kind, {224, 331}); });
    expect_bins("nine_bins",
                [&](int64_t bin) { return magnitude_of(step::RandAugment{{2, bin, 9}}, kind, 32); });
    EXPECT_EQ(AugmentOp({kind, 0}).is_signed(), expected.at("signed").select(0, row).item<bool>());
  }
}

TEST(Augment, OpsSignsAndBinsAreEquallyLikely) {
  manual_seed(0);
  constexpr int each = 1000;
  std::map<Kind, int> trivial;
  std::map<double, int> angles;
  std::set<std::pair<Kind, Kind>> pairs;
  for (int i = 0; i < each * AugmentOp::kinds; ++i) {
    const AugmentOp op = choose_ops(step::TrivialAugmentWide{{.num_magnitude_bins = 4}}, 8).at(0);
    ++trivial[op.kind];
    if (op.kind == Kind::rotate) ++angles[op.magnitude];
    const std::vector<AugmentOp> two = choose_ops(step::RandAugment{}, 8);
    pairs.emplace(two.at(0).kind, two.at(1).kind);
  }
  for (const auto& [kind, count] : trivial) EXPECT_NEAR(count, each, 4 * std::sqrt(each));
  for (const double angle : {-135, -90, -45, 45, 90, 135})
    EXPECT_NEAR(angles[angle], each / 8.0, 45) << angle;
  EXPECT_EQ(std::ssize(pairs), AugmentOp::kinds * AugmentOp::kinds);
}

TEST(Augment, RunsTheOpsThatItDrawsOnAnImageOfAnySize) {
  const RandAugmentOptions options{
      .num_ops = 3, .magnitude = 30, .interpolation = InterpolationMode::bicubic, .fill = 9};
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Tensor image = noise({seed % 2 == 0 ? 1 : 3, 1 + int64_t(seed % 5), 1 + int64_t(seed % 7)});
    manual_seed(seed);
    Tensor expected = with_dense_rows(image);
    for (const AugmentOp& op : choose_ops(step::RandAugment{options}, {image.size(1), image.size(2)}))
      expected = apply_op(expected, op, options.interpolation, options.fill);
    manual_seed(seed);
    expect_same(RandAugment(options)(image), expected);
    expect_same(image, noise(image.shape()));
  }
}

TEST(Warps, AffineIsTorchvisions) {
  for (const std::string& name : cases_under("augment/affine")) {
    SCOPED_TRACE(name);
    const std::vector<double> s = fixture(name).at("settings").to_vector<double>();
    const InverseAffine map = inverse_affine({s[1], {s[2], s[3]}, s[4], {s[5], s[6]}, middle_of({9, 12})});
    expect_warped(
        [&](const Tensor& image) { return warp(image, map, static_cast<InterpolationMode>(s[0]), 1); },
        fixture(name));
  }
  expect_warped(
      RandomAffine({20, 20}, {.scale = {1.2, 1.2}, .shear = {10, 10}, .shear_y = {-5, -5}, .fill = 1}),
      fixture("augment/fixed_affine"));
}

TEST(Warps, RotationAndFlipAreTorchvisions) {
  for (const std::string& name : cases_under("augment/rotation")) {
    SCOPED_TRACE(name);
    const auto mode = static_cast<InterpolationMode>(name.back() - '0');
    expect_warped(RandomRotation({-33, -33}, {.interpolation = mode, .center = {{4, 3}}, .fill = 1}),
                  fixture(name));
  }
  for (const std::string& name : cases_under("augment/long_rows"))
    expect_warped(RandomRotation({1, 1}, {static_cast<InterpolationMode>(name.back() - '0')}), fixture(name));
  expect_warped(RandomVerticalFlip(1), fixture("augment/vertical_flip"));
}

TEST(Warps, ShiftsAreDrawnAsTorchvisions) {
  expect_drawn_as(fixture("augment/shifts"), [] {
    const auto [right, down] = choose_affine({0, {.translate = {0.25, 0.5}}}, {12, 40}).translation;
    return std::vector{int64_t(right) + 10, int64_t(down) + 10};
  });
}

TEST(Warps, ExtremeSettingsLeaveOnlyTheFill) {
  for (const InterpolationMode mode : {InterpolationMode::nearest, InterpolationMode::bicubic}) {
    const RandomAffine tiny(
        {30, 30}, {.scale = {1e-300, 1e-300}, .shear_y = {90, 90}, .interpolation = mode, .fill = 7});
    expect_same(tiny(noise({1, 4, 6})), full({1, 4, 6}, 7, {DType::uint8}));
  }
}

TEST(Erasing, BoxesAreDrawnAsTorchvisions) {
  expect_drawn_as(fixture("augment/erased_boxes"), [] {
    const Box box = choose_erasure({{.p = 1}}, {12, 40}).box;
    return std::vector{box.top, box.left, box.size.height, box.size.width};
  });
}

TEST(Erasing, OverwritesItsBoxAndNothingElse) {
  const Tensor image = floats_of(noise({3, 12, 40}));
  const RandomErasingOptions options{.p = 0.25, .value = -2};
  int erased = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    manual_seed(seed);
    const auto [top, left, size] = choose_erasure({options}, {12, 40}).box;
    const Tensor expected = image.clone();
    expected.slice(1, top, top + size.height).slice(2, left, left + size.width).fill_(-2);
    manual_seed(seed);
    expect_same(RandomErasing(options)(image), expected);
    erased += size.height > 0 ? 1 : 0;
  }
  EXPECT_NEAR(erased, 100, 35);
}

TEST(Erasing, NoiseIsStandardNormal) {
  manual_seed(0);
  const Tensor erased = RandomErasing({.p = 1, .scale = {0.25, 0.25}, .ratio = {1, 1}, .random_value = true})(
      zeros({1, 200, 200}));
  EXPECT_EQ((erased != 0).sum().item(), 10000);
  EXPECT_NEAR(erased.sum().item() / 10000, 0, 0.04);
  EXPECT_NEAR((erased * erased).sum().item() / 10000, 1, 0.06);
}

TEST(Masks, MoveAsTorchvisions) {
  const Compose transform({Pad(2), RandomRotation({25, 25}, {.interpolation = InterpolationMode::bilinear}),
                           ColorJitter({.brightness = 0.5}), RandomHorizontalFlip(1), ToTensor()});
  const Tensor mask = transform(noise({3, 9, 12}), noise({9, 12}).to(DType::int64) * 1000, -100)[1];
  EXPECT_EQ(mask.dtype(), DType::int64);
  expect_same(mask, fixture("augment/mask").at("moved"));
}

TEST(Masks, OfAnyTypeFollowAnImageThatOnlyMoves) {
  const Compose moves(
      {RandomCrop({14, 11}, {.padding = 2, .pad_if_needed = true, .fill = 1}), RandomVerticalFlip(),
       RandomAffine(30, {.translate = {0.2, 0.2}, .scale = {0.7, 1.3}, .shear = 9, .fill = 1}),
       Pad(1, {.padding_mode = PaddingMode::reflect}), RandomHorizontalFlip(),
       RandomResizedCrop(10, {.interpolation = InterpolationMode::nearest})});
  const Tensor image = noise({3, 9, 12});
  for (const DType dtype : {DType::uint8, DType::int64, DType::bfloat16, DType::float32}) {
    for (int i = 0; i < 10; ++i) {
      const auto [moved, mask] = moves(image, image.to(dtype), 1);
      EXPECT_EQ(mask.dtype(), dtype);
      expect_same(mask, moved.to(dtype));
    }
  }
}

TEST(Masks, KeepTheirLabelsAndChangeNothingForTheImage) {
  const Compose transform({Resize(20), RandomResizedCrop(16), CenterCrop(18),
                           TrivialAugmentWide({.interpolation = InterpolationMode::bicubic}), RandAugment(),
                           Grayscale(), ToTensor(), Normalize({0.5}, {2}), RandomErasing({.p = 1})});
  const Tensor image = noise({3, 9, 12});
  const Tensor labels = ((noise({9, 12}) > 127) * 90 + 10).to(DType::uint8);
  std::set<uint8_t> seen;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    manual_seed(seed);
    const auto [changed, mask] = transform(image, labels, 255);
    ASSERT_EQ(mask.shape(), Shape({18, 18}));
    for (const uint8_t label : mask.to_vector<uint8_t>()) seen.insert(label);
    manual_seed(seed);
    expect_same(changed, transform(image));
  }
  EXPECT_EQ(seen, std::set<uint8_t>({10, 100, 255}));
}

TEST(Masks, FollowOnlyTheAugmentOpsThatMovePixels) {
  const Tensor image = noise({1, 9, 12});
  for (uint64_t seed = 0; seed < 100; ++seed) {
    manual_seed(seed);
    const bool moves = choose_ops(step::TrivialAugmentWide{}, {9, 12}).at(0).moves_pixels();
    manual_seed(seed);
    const auto [changed, mask] = TrivialAugmentWide({.fill = 5})(image, image, 5);
    expect_same(mask, moves ? changed : image);
  }
}

TEST(Augment, RefusesBadSettingsAndImages) {
  const Tensor image = noise({3, 4, 5});
  expect_error([] { RandomRotation(-5); }, "degrees is {5, -5}, but the lower end must come first");
  expect_error([] { RandomAffine(0, {.translate = {2, 0}}); }, "translate is 2");
  expect_error([] { RandomAffine(0, {.scale = {0, 1}}); }, "scale starts at 0");
  expect_error([] { RandAugment({.magnitude = 31}); }, "magnitude is 31, but a value from 0 to 30");
  expect_error([] { TrivialAugmentWide({.num_magnitude_bins = 1}); }, "num_magnitude_bins is 1");
  expect_error([] { RandomErasing({.scale = {0.1, 2}}); }, "scale is 2");
  expect_error([] { RandomErasing({.value = 1, .random_value = true}); }, "can use only one");
  expect_error([&] { TrivialAugmentWide()(floats_of(image)); }, "put it before ToTensor()");
  expect_error([] { RandAugment()(noise({2, 4, 5})); }, "1 or 3 are expected");
  expect_error([&] { RandomRotation(5, {.interpolation = InterpolationMode::bicubic})(floats_of(image)); },
               "needs uint8");
  expect_error([&] { RandomRotation(5, {.fill = 300})(image); }, "fill is 300");
  expect_error([&] { RandomErasing({.random_value = true})(image); }, "put ToTensor() first");
  expect_error([&] { Pad(1)(image, noise({5, 4}), 0); }, "the image is [3, 4, 5] and the mask [5, 4]");
  expect_error([&] { Pad(1)(image, noise({4, 5}), -100); }, "the mask is uint8, which cannot hold it");
  expect_error([&] { Lambda([](const Tensor& x) { return x; })(image, image, 0); }, "cannot follow a Lambda");
}

}  // namespace
}  // namespace wick::test
