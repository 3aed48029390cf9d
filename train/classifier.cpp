#include "wick/train/classifier.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "wick/data/images/decode.h"
#include "wick/data/transforms/eval_transform.h"
#include "wick/data/transforms/serialization.h"
#include "wick/data/transforms/steps.h"
#include "wick/graph/recorder.h"
#include "wick/nn/inference.h"
#include "wick/nn/models/settings.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/pad.h"
#include "wick/ops/reshape.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/view.h"
#include "wick/train/checkpoint/stored_head.h"
#include "wick/train/checkpoint/stored_settings.h"
#include "wick/train/checkpoint/trained_model.h"

namespace wick::training {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view op = "Classifier";

/// Whether the graph's output comes of the op `squashing` and of plain numbers alone. It may have been
/// reshaped, clamped or averaged since.
bool ends_in(const graph::Graph& ops, std::string_view squashing) {
  std::set<size_t> squashed;
  const auto is_squashed = [&](const std::optional<size_t>& input) {
    return !input || ops.values[*input].kind == graph::Value::Kind::number || squashed.contains(*input);
  };
  for (const graph::Node& node : ops.nodes) {
    const auto fused = node.attributes.find("activation");
    const std::string& last = fused == node.attributes.end() ? node.op : std::get<std::string>(fused->second);
    if (last == squashing || std::ranges::all_of(node.inputs, is_squashed))
      squashed.insert(node.outputs.front());
  }
  return squashed.contains(ops.output);
}

/// [3, H, W] on the caller's memory.
Tensor view_of(const Pixels& image) {
  const auto& [data, height, width, order, row_stride] = image;
  if (data == nullptr) fail(op, "the pixels' data is null");
  if (height < 1 || width < 1 || height > data::most_pixels / width)
    fail(op, "the pixels are {} x {}, but 1 to {} are expected", height, width, data::most_pixels);
  if (!order) fail(op, "the pixels have no order: give ChannelOrder::rgb, or bgr for OpenCV's");
  if (row_stride != 0 && row_stride > -3 * width && row_stride < 3 * width)
    fail(op, "row_stride is {}, but it counts bytes, and a row of {} pixels has {}", row_stride, width,
         3 * width);
  return view::strided(from_blob(const_cast<uint8_t*>(data), {1}, {DType::uint8}), {3, height, width},
                       {1, row_stride == 0 ? 3 * width : row_stride, 3});
}

/// The channels are swapped only after the steps that treat them alike, which have made the image small.
Tensor transform_bgr(const data::Transform& transform, const Tensor& image) {
  using namespace data;
  const std::span<const Step> steps = Transform::Steps::of(transform);
  const auto rest = std::ranges::find_if_not(steps, is<step::Resize, step::CenterCrop, step::Pad>);
  return apply_steps({rest, steps.end()}, flip(apply_steps({steps.begin(), rest}, image), 0));
}

}  // namespace

struct Classifier::State {
  State(const fs::path& run, nn::Layer* given, const ClassifierOptions& options)
      : device(options.device), model(given) {
    require_available(device);
    const TrainedModel trained = read_trained(op, run);
    const StateDict& weights = trained.weights;
    path = trained.path;
    record = trained.record;
    if (record.has_untrained_head)
      fail(op, "{}: the run took no step, so its new head is still random", path.string());
    task = options.task.value_or(record.task.value_or(Task::multiclass));
    if (task == Task::other) {
      fail(op,
           "{}: its loss and labels were not a classifier's, so its outputs may be no scores of classes; if "
           "they are, name the task (--task)",
           path.string());
    }
    if (model == nullptr) build_model(weights);
    const bool is_double = std::ranges::any_of(
        weights, [](const StateDict::Entry& entry) { return entry.second.dtype() == DType::float64; });
    dtype = is_double && device.is_cpu() ? DType::float64 : DType::float32;
    preprocessing = options.preprocessing ? *options.preprocessing : stored_preprocessing();
    model->to(dtype);
    model->to(device);
    try {
      model->load_state_dict(weights);
    } catch (const Error& error) {
      fail(op, "{}: it does not fit the model: {}", path.string(), error.what());
    }
    restore_settings(*model, record.model_settings);
    predict = nn::optimize_for_inference(*model);
    model->set_class_names(record.classes);
  }

  /// The first call is recorded, to learn from its last op whether the model returns probabilities.
  Tensor scores_of(const Tensor& batch) {
    Tensor scores;
    std::call_once(is_recorded, [&] {
      graph::Recorder recorder(batch);
      scores = (*predict)(batch);
      const graph::Graph ops = recorder.finish(scores);
      // A logarithm or a scale after the squashing shows in the values.
      gives_probabilities =
          (ends_in(ops, "softmax") || (task == Task::multilabel && ends_in(ops, "sigmoid"))) &&
          !(scores.min().item() < 0 || scores.max().item() > 1);
    });
    return scores.defined() ? scores : (*predict)(batch);
  }

  Tensor probabilities_of(const Tensor& scores) const {
    if (gives_probabilities) return scores;
    return task == Task::multilabel ? sigmoid(scores) : softmax(scores, 1);
  }

  void build_model(const StateDict& weights) {
    constexpr std::string_view way_out = "in C++, give training::Classifier the model";
    if (record.model_name.empty())
      fail(op, "{}: its model is the program's own, not one of nn::models; {}", path.string(), way_out);
    try {
      // The weights are about to be loaded, and drawing them would also move the program's random numbers.
      const nn::SkipInit skip;
      const std::string& settings = record.model_settings;
      built = rebuild_model(record.model_name, record.head, weights,
                            settings.empty() ? 0 : nn::models::parse_settings(settings).image_size);
    } catch (const Error& error) {
      fail(op, "{}: {}; {}", path.string(), error.what(), way_out);
    }
    model = built.get();
  }

  data::Transform stored_preprocessing() const {
    constexpr std::string_view way_out = "in C++, give training::Classifier the option preprocessing";
    if (record.preprocessing.empty()) fail(op, "{}: it records no preprocessing; {}", path.string(), way_out);
    try {
      return data::for_any_image(data::without_randomness(data::deserialize_transform(record.preprocessing)),
                                 record.image_shape);
    } catch (const Error& error) {
      fail(op, "{}: {}; {}", path.string(), error.what(), way_out);
    }
  }

  fs::path path;
  Device device;
  DType dtype = DType::float32;
  RunState record;
  data::Transform preprocessing;
  std::unique_ptr<nn::Layer> built;
  nn::Layer* model;
  std::optional<nn::InferenceModel> predict;
  Task task = Task::multiclass;
  std::once_flag is_recorded;
  bool gives_probabilities = false;
};

Classifier::Classifier(const fs::path& run, const ClassifierOptions& options)
    : state_(std::make_unique<State>(run, nullptr, options)) {}

Classifier::Classifier(const fs::path& run, nn::Layer& model, const ClassifierOptions& options)
    : state_(std::make_unique<State>(run, &model, options)) {}

Classifier::Classifier(Classifier&&) noexcept = default;
Classifier& Classifier::operator=(Classifier&&) noexcept = default;
Classifier::~Classifier() = default;

const std::vector<std::string>& Classifier::classes() const { return state_->record.classes; }

const data::Transform& Classifier::preprocessing() const { return state_->preprocessing; }

nn::Layer& Classifier::model() const { return *state_->model; }

Task Classifier::task() const { return state_->task; }

const std::optional<data::ReadImageOptions>& Classifier::read_options() const {
  return state_->record.read_options;
}

Tensor Classifier::probabilities(const Tensor& images) const {
  check_defined(op, {"images", images});
  if (images.dim() == 3) return probabilities(images.unsqueeze(0)).select(0, 0);
  if (images.dim() != 4 || images.size(0) == 0)
    fail(op, "the images are {}, but must be [C, H, W], or [N, C, H, W] with N above 0", images.shape());

  std::vector<Tensor> prepared;
  for (int64_t i = 0; i < images.size(0); ++i) prepared.push_back(preprocessing()(images.select(0, i)));
  return probabilities_of_prepared(stack(prepared));
}

Tensor Classifier::probabilities_of_prepared(const Tensor& batch) const {
  check_defined(op, {"batch", batch});
  const NoGrad no_grad;
  const Autocast full_precision(false);
  const Tensor converted = is_floating(batch.dtype()) ? batch.to(state_->dtype) : batch;
  const Tensor scores = state_->scores_of(converted.to(state_->device));

  const int64_t count = std::ssize(classes());
  if (state_->task == Task::multilabel && count == 2 && scores.numel() == batch.size(0)) {
    // One logit tells two classes apart.
    const Tensor second = state_->probabilities_of(scores.reshape({-1, 1}));
    return cat({1 - second, second}, 1).to(Device::cpu());
  }
  if (scores.dim() != 2 || scores.size(0) != batch.size(0) || scores.size(1) < count) {
    fail(op, "the model returned {}, but must return a score for each of {} images and {} classes",
         scores.shape(), batch.size(0), count);
  }
  const Tensor all = state_->probabilities_of(scores).to(Device::cpu());
  return count == 0 ? all : all.slice(1, 0, count).contiguous();
}

Tensor Classifier::probabilities(const Pixels& image) const {
  const Tensor view = view_of(image);
  const Tensor prepared =
      image.order == ChannelOrder::bgr ? transform_bgr(preprocessing(), view) : preprocessing()(view);
  return probabilities_of_prepared(prepared.unsqueeze(0)).select(0, 0);
}

Tensor Classifier::probabilities(const fs::path& image) const {
  return probabilities_of_prepared(prepare(image).unsqueeze(0)).select(0, 0);
}

Tensor Classifier::prepare(const fs::path& image) const {
  const std::optional<data::ReadImageOptions>& stored = read_options();
  if (!stored) {
    data::ImageFile file("read_image", image);
    if (!data::is_read_alike(file, {},
                             {.apply_exif_orientation = false, .drop_alpha = true, .white_level = 1})) {
      throw FileError(
          op, image,
          "it is turned, transparent or of 16 bits, and the run does not know how its own data set "
          "read such files; train with RunOptions::read_options, or in C++ pass the result of "
          "read_image");
    }
  }
  return preprocessing()(data::read_image(image, stored.value_or(data::ReadImageOptions())));
}

}  // namespace wick::training
