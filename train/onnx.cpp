#include "wick/train/onnx.h"

#include <cmath>

#include "wick/base/utf8.h"
#include "wick/data/transforms/random_params.h"
#include "wick/graph/onnx/export.h"
#include "wick/nn/dry_run.h"
#include "wick/ops/binary.h"
#include "wick/ops/pad.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::training {
namespace {

namespace step = data::step;
using Steps = std::span<const data::Step>;

/// The side of a raw model's input, if its preprocessing leaves that open.
constexpr int64_t usual_side = 224;

[[noreturn]] void refuse_preprocessing(std::string_view reason) {
  fail("export_onnx", "the run's preprocessing {}; export the bare model (--raw)", reason);
}

/// Takes the first of the steps off, if it is a Kind.
template <class Kind>
const Kind* take(Steps& steps) {
  const Kind* const first = steps.empty() ? nullptr : std::get_if<Kind>(&steps.front());
  if (first != nullptr) steps = steps.subspan(1);
  return first;
}

/// The first steps, which bring an image of any size to one size. They are left to the file's user.
struct ResizingRule {
  /// It takes them off `steps`.
  explicit ResizingRule(Steps& steps) {
    while (const auto* const grey = take<step::Grayscale>(steps)) grey_channels = grey->channels;
    const auto* const first = take<step::Resize>(steps);
    if (first == nullptr) refuse_preprocessing("does not start by resizing the image");
    resize = *first;
    crop = {resize.size};
    Steps rest = steps;
    const auto* const next = take<step::CenterCrop>(rest);
    if (next != nullptr && next->size.height <= resize.size.height && next->size.width <= resize.size.width) {
      crop = *next;
      steps = rest;
    } else if (resize.keeps_proportions) {
      refuse_preprocessing("resizes the shorter side, but does not then crop a part of the image");
    }
  }

  /// Sizes are [width, height], as in Pillow and OpenCV.
  std::string as_json(const std::optional<data::ReadImageOptions>& stored) const {
    static const data::ReadImageOptions usual;
    const data::ReadImageOptions& reading = stored ? *stored : usual;
    constexpr std::array filters{"NEAREST", "BILINEAR", "BICUBIC"};
    const auto pair = [](Size2d size) { return fmt::format("[{}, {}]", size.width, size.height); };
    const auto number = [](const std::optional<int64_t>& value) {
      return value ? std::to_string(*value) : "null";
    };
    return fmt::format(R"({{"upright": {}, "over_white": {}, "white_level": {}, "mode": "{}", "size": {}, )"
                       R"("shorter_side": {}, "filter": "{}", "crop": {}, "rounds_down": {}}})",
                       reading.apply_exif_orientation, !reading.drop_alpha, number(reading.white_level),
                       grey_channels > 0 ? "L" : "RGB", resize.keeps_proportions ? "null" : pair(resize.size),
                       resize.keeps_proportions ? number(resize.size.height) : "null",
                       filters.at(static_cast<size_t>(resize.options.interpolation)), pair(crop.size),
                       crop.options.rounds_down);
  }

  /// The copies of a grey image's channel that the later steps get; 0 if it keeps its colours.
  int64_t grey_channels = 0;
  step::Resize resize{0, false, {}};
  step::CenterCrop crop{0};
};

/// What lies in `box` of images [N, C, H, W], or in the padding round them.
Tensor cut(const Tensor& images, const data::Box& box, const data::PadOptions& padding) {
  if (padding.padding_mode == data::PaddingMode::symmetric)
    refuse_preprocessing("pads in the symmetric mode");
  constexpr std::array modes{PadMode::constant, PadMode::replicate, PadMode::reflect};
  const PadMode mode = modes.at(static_cast<size_t>(padding.padding_mode));
  const double fill = is_floating(images.dtype()) ? padding.fill : std::trunc(padding.fill);
  return pad(images,
             {-box.left, box.left + box.size.width - images.size(3), -box.top,
              box.top + box.size.height - images.size(2)},
             {mode, mode == PadMode::constant ? fill : 0});
}

Tensor as_column(const std::vector<double>& values) {
  return tensor(values, {DType::float32}).reshape({-1, 1, 1});
}

/// A step of preprocessing as ops, on images [N, C, H, W].
Tensor apply_as_ops(const data::Step& any, const Tensor& images) {
  const Size2d size(images.size(2), images.size(3));
  if (data::is<step::ToTensor>(any)) return images / 255;
  if (const auto* const normalize = std::get_if<step::Normalize>(&any))
    return (images - as_column(normalize->mean)) / as_column(normalize->std);
  if (const auto* const border = std::get_if<step::Pad>(&any))
    return cut(images, data::choose_box(*border, size), border->options);
  if (const auto* const crop = std::get_if<step::CenterCrop>(&any))
    return cut(images, data::choose_box(*crop, size), {});
  if (const auto* const flip = std::get_if<step::RandomHorizontalFlip>(&any); flip != nullptr && flip->p == 1)
    return wick::flip(images, 3);
  const auto* const grey = std::get_if<step::Grayscale>(&any);
  if (grey != nullptr && images.size(1) == 1) return images.expand({-1, grey->channels, -1, -1});
  if (grey != nullptr && images.dtype() == DType::uint8) {
    // These are Pillow's weights, and float32 holds their sums exactly.
    const Tensor sum = (images * as_column({19595, 38470, 7471})).sum(1, {.keepdim = true});
    return apply_as_ops(any, floor((sum + 0x8000) / 0x10000).to(DType::uint8));
  }
  refuse_preprocessing(fmt::format("has a {} that the file cannot hold", data::name_of(any)));
}

/// A JSON list. A run without names has numbers, as in `wick predict`.
std::string classes_as_json(const std::vector<std::string>& names, int64_t count) {
  std::vector<std::string> quoted;
  for (int64_t i = 0; i < count; ++i)
    quoted.push_back(io::json_string(names.empty() ? std::to_string(i) : names[i]));
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

}  // namespace

void export_onnx(const Classifier& classifier, const std::filesystem::path& path, ExportOptions options) {
  const nn::DryRun dry_run;
  nn::Layer& model = classifier.model();
  const StateDict state = model.state_dict();
  const Tensor prepared =
      classifier.preprocessing()(zeros({3, usual_side, usual_side}, {DType::uint8})).unsqueeze(0);
  // A classifier's first call looks at the scores, to learn whether they are probabilities already.
  const int64_t classes = classifier.probabilities_of_prepared(prepared).size(1);
  graph::onnx::FileOptions file;
  file.metadata = {{"classes", classes_as_json(classifier.classes(), classes)},
                   {"task", classifier.task() == Task::multilabel ? "multilabel" : "multiclass"}};
  if (options.raw) {
    file.metadata["transforms"] = to_string(classifier.preprocessing());
    const std::vector<Tensor> weights = model.parameters();
    const Tensor& like = weights.empty() ? prepared : weights.front();
    const Tensor example =
        (is_floating(prepared.dtype()) ? prepared.to(like.dtype()) : prepared).to(like.device());
    return graph::onnx::export_function([&](const Tensor& x) { return model(x); }, state, example, path,
                                        file);
  }

  Steps steps = data::Transform::Steps::of(classifier.preprocessing());
  const ResizingRule rule(steps);
  file.input_name = "images";
  file.output_name = "probabilities";
  file.metadata["preprocessing"] = rule.as_json(classifier.read_options());
  const auto probabilities = [&](const Tensor& pixels) {
    Tensor images = pixels.permute({0, 3, 1, 2});
    if (rule.grey_channels > 1) images = apply_as_ops(step::Grayscale{rule.grey_channels}, images);
    for (const data::Step& next : steps) images = apply_as_ops(next, images);
    return classifier.probabilities_of_prepared(images);
  };
  const Shape one{1, rule.crop.size.height, rule.crop.size.width, rule.grey_channels > 0 ? 1 : 3};
  graph::onnx::export_function(probabilities, state, zeros(one, {DType::uint8}), path, file);
}

}  // namespace wick::training
