#include "wick/train/metrics.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "wick/dist/distributed_optimizer.h"
#include "wick/dist/host_collectives.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/index.h"
#include "wick/ops/loss.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"

namespace wick::training {
namespace {

constexpr std::string_view op = "Metrics";
constexpr int64_t most_confused_classes = 2048;

/// The places of the counts. The confusion matrix starts at the last.
enum Count : uint8_t { samples, hits, top_k_hits, ignored_labels, bad_labels, confusion };

/// How often each number below `bins` is among the int64 `values` [n].
Tensor histogram(const Tensor& values, int64_t bins) {
  const TensorOptions options{DType::int64, values.device()};
  return scatter_add(zeros({bins}, options), 0, values, ones({}, options).expand(values.shape()));
}

void add_iou(Evaluation& evaluation) {
  const Tensor& matrix = evaluation.confusion;
  const std::vector<int64_t> cells = matrix.to_vector<int64_t>();
  const std::vector<int64_t> sums = (matrix.sum(0) + matrix.sum(1)).to_vector<int64_t>();
  double total = 0;
  double present = 0;
  for (size_t c = 0; c < sums.size(); ++c) {
    const int64_t both = cells[c * sums.size() + c];
    const int64_t either = sums[c] - both;
    evaluation.iou.push_back(either == 0 ? NAN : static_cast<double>(both) / static_cast<double>(either));
    if (either == 0) continue;
    total += evaluation.iou.back();
    ++present;
  }
  evaluation.mean_iou = total / present;
}

/// There are no names where the labels are bare numbers, as those of tensors in memory are.
std::vector<std::string> named_classes(const data::ImageDataset& images) {
  const bool is_in_memory = data::ImageSource::of(images).all_images().defined();
  return is_in_memory && are_numbers(images.classes()) ? std::vector<std::string>() : images.classes();
}

/// When it ends, each module gets back its own mode, so a frozen trunk stays in eval mode.
class InEvalMode {
 public:
  [[nodiscard]] explicit InEvalMode(nn::Module& model) {
    for (const nn::NamedModule& named : model.named_modules())
      modes_.emplace_back(&named.module, named.module.is_training());
    model.eval();
  }
  ~InEvalMode() {
    // Parents come first, and set their children too.
    for (const auto& [module, mode] : modes_) {
      if (module->is_training() != mode) module->train(mode);
    }
  }
  InEvalMode(const InEvalMode&) = delete;
  InEvalMode& operator=(const InEvalMode&) = delete;

 private:
  std::vector<std::pair<nn::Module*, bool>> modes_;
};

/// The model's output for each of the set's classes, or nothing if the labels serve as they are.
std::vector<int64_t> outputs_by_name(const std::vector<std::string>& outputs,
                                     const std::vector<std::string>& classes,
                                     const data::ImageDataset& images) {
  if (outputs.empty() || classes.empty() || outputs == classes) return {};
  std::map<std::string, int64_t> places;
  for (int64_t place = 0; const std::string& name : outputs) places.emplace(name, place++);
  const auto is_known = [&](const std::string& name) { return places.contains(name); };
  // A model that was trained on bare numbers says nothing of names.
  if (are_numbers(outputs) && std::ranges::none_of(classes, is_known)) return {};

  std::vector<int64_t> mapped(classes.size());
  for (const int64_t label : images.targets().to_vector<int64_t>()) {
    const auto place = places.find(classes[label]);
    if (place == places.end()) {
      fail("evaluate",
           "the data has the class \"{}\", which the model was not trained on; rename or remove it",
           classes[label]);
    }
    mapped[label] = place->second;
  }
  return mapped;
}

}  // namespace

Metrics::Metrics(dist::World world, MetricsOptions options)
    : world_(std::move(world)), options_(std::move(options)) {
  if (options_.top_k < 1) fail(op, "top_k is {}, but must be at least 1", options_.top_k);
}

void Metrics::update(const Tensor& scores, const Tensor& labels) {
  check_floating(op, {"the scores", scores});
  check_defined(op, {"the labels", labels});
  const bool is_per_pixel = labels.dim() == 3;
  if (!(labels.dtype() == DType::int64 && labels.dim() == 1) &&
      !((labels.dtype() == DType::int64 || labels.dtype() == DType::uint8) && is_per_pixel)) {
    fail(op, "the labels are {} {}, but must be int64 [N], or int64 or uint8 [N, H, W]", labels.dtype(),
         labels.shape());
  }
  Shape wanted = labels.shape();
  wanted.insert(1, classes_ > 0 || scores.dim() < 2 ? classes_ : scores.size(1));
  if (scores.shape() != wanted) {
    fail(op, "the scores are {}, but must be [{}, {}{}]", scores.shape(), labels.size(0),
         classes_ > 0 ? std::to_string(classes_) : "classes",
         is_per_pixel ? fmt::format(", {}, {}", labels.size(1), labels.size(2)) : "");
  }
  if (is_per_pixel && scores.size(1) > most_confused_classes) {
    fail(op, "the scores {} are for {} classes, but pixels may have at most {}", scores.shape(),
         scores.size(1), most_confused_classes);
  }
  if (labels.numel() == 0) return;
  const NoGrad no_grad;
  const Tensor loss = options_.loss ? options_.loss(scores, labels)
                                    : cross_entropy(scores, labels, {.ignore_index = options_.ignore_index});
  if (loss.numel() != 1) fail(op, "the loss is {}, but must be one number: the batch's mean", loss.shape());
  if (is_per_pixel) {
    add_pixels(scores, labels.to(DType::int64), loss.reshape({}));
  } else {
    outcomes_.push_back(cat({labels.unsqueeze(1), scores.argmax(1, {.keepdim = true}),
                             scores.topk(std::min(options_.top_k, scores.size(1))).indices},
                            1));
    // A copy, since the function may write its next value over the last.
    losses_.push_back(loss.reshape({}).clone());
  }
  classes_ = scores.size(1);
}

void Metrics::add_pixels(const Tensor& scores, const Tensor& labels, const Tensor& loss) {
  const int64_t classes = scores.size(1);
  const Tensor is_counted = labels != options_.ignore_index;
  const Tensor predictions = scores.argmax(1);
  const Tensor cells = where((labels >= 0) & (labels < classes),
                             labels * classes + predictions + int64_t{confusion}, int64_t{bad_labels});
  const Tensor counts =
      histogram(flatten(where(is_counted, cells, int64_t{ignored_labels})), confusion + classes * classes);
  const Tensor count = is_counted.sum();
  counts[samples].copy_(count);
  counts[hits].copy_((is_counted & (predictions == labels)).sum());
  if (options_.top_k >= classes) {
    counts[top_k_hits].copy_(count);
  } else {
    const Tensor best = scores.topk(options_.top_k, {.dim = 1}).indices;
    counts[top_k_hits].copy_((is_counted.unsqueeze(1) & (best == labels.unsqueeze(1))).sum());
  }
  pixel_counts_ = pixel_counts_.defined() ? pixel_counts_ + counts : counts;
  // The mean over no pixels is NaN.
  pixel_losses_.push_back(
      where(count > 0, loss.to(compute_dtype(loss.dtype())).to(count.device()) * count, 0));
}

Evaluation Metrics::compute() const {
  const auto on_host = [](const std::vector<Tensor>& numbers) {
    return numbers.empty() ? std::vector<double>() : stack(numbers).to_vector<double>();
  };
  const std::vector<int64_t> outcomes =
      outcomes_.empty() ? std::vector<int64_t>() : cat(outcomes_, 0).to_vector<int64_t>();
  const int64_t width = 2 + std::min(options_.top_k, classes_);
  double loss_sum = 0;
  for (const double sum : on_host(pixel_losses_)) loss_sum += sum;
  for (int64_t batch = 0, row = 0; const double mean : on_host(losses_)) {
    double count = 0;
    for (const int64_t end = row + outcomes_[batch++].size(0); row < end; ++row)
      count += outcomes[row * width] != options_.ignore_index ? 1 : 0;
    if (count > 0) loss_sum += mean * count;
  }
  // A rank without samples does not know the number of classes.
  const Tensor ranks = dist::gather_from_ranks(world_, tensor({loss_sum, classes_}, {DType::float64}));
  const auto classes = ranks.select(1, 1).max().item<int64_t>();
  if (classes == 0) fail(op, "there are no samples, but at least one is needed");
  if (classes_ != 0 && classes_ != classes)
    fail(op, "this rank has scores for {} classes, but another for {}", classes_, classes);

  const bool has_confusion = classes <= most_confused_classes;
  std::vector<int64_t> counts =
      pixel_counts_.defined() ? pixel_counts_.to_vector<int64_t>()
                              : std::vector<int64_t>(confusion + (has_confusion ? classes * classes : 0));
  for (auto row = outcomes.begin(); row != outcomes.end(); row += width) {
    const int64_t label = row[0];
    const int64_t prediction = row[1];
    if (label == options_.ignore_index) continue;
    if (label < 0 || label >= classes)
      fail(op, "a label is {}, but the scores are for the classes 0 to {}", label, classes - 1);
    ++counts[samples];
    counts[hits] += prediction == label ? 1 : 0;
    counts[top_k_hits] += std::count(row + 2, row + width, label);
    if (has_confusion) ++counts[confusion + label * classes + prediction];
  }

  const Tensor totals = tensor(dist::reduce_over_ranks(world_, counts, dist::ReduceOp::sum));
  const auto total = [&](Count count) { return totals.select(0, count).item(); };
  if (total(bad_labels) > 0) {
    fail(op, "{:.0f} pixels have other labels than the classes 0 to {} and the ignore_index, which is {}",
         total(bad_labels), classes - 1, options_.ignore_index);
  }
  if (total(samples) == 0)
    fail(op, "every label is the ignore_index, {}, but at least one sample must count",
         options_.ignore_index);
  Evaluation result{
      .loss = ranks.select(1, 0).sum().item() / total(samples),
      .accuracy = total(hits) / total(samples),
      .samples = static_cast<int64_t>(total(samples)),
      .top_k_accuracy = total(top_k_hits) / total(samples),
      .confusion = has_confusion ? totals.slice(0, confusion).reshape({classes, classes}) : Tensor()};
  if (has_confusion) add_iou(result);
  return result;
}

Evaluation evaluate(nn::Layer& model, const data::Loader& batches, const dist::World& world,
                    const MetricsOptions& options) {
  const data::Shard shard = batches.options().shard;
  if (shard.rank != world.rank() || shard.world_size != world.size()) {
    fail("evaluate", "the loader has shard {} of {}, but this is rank {} of {}; give both the same world",
         shard.rank, shard.world_size, world.rank(), world.size());
  }
  const data::ImageDataset* images = images_of(batches.dataset());
  const std::vector<std::string> classes =
      images != nullptr ? named_classes(*images) : std::vector<std::string>();
  const std::vector<int64_t> outputs =
      images != nullptr ? outputs_by_name(model.class_names(), classes, *images) : std::vector<int64_t>();
  const Tensor table = outputs.empty() ? Tensor() : tensor(outputs, {.device = batches.options().device});

  const NoGrad no_grad;
  const InEvalMode eval_mode(model);
  dist::broadcast_parameters(model.named_buffers(), world);
  Metrics metrics(world, options);
  for (const auto [x, y] : batches.for_evaluation())
    metrics.update(model(x), table.defined() ? index_select(table, 0, y) : y);
  Evaluation result = metrics.compute();
  result.classes = classes.empty() || model.class_names().empty() ? classes : model.class_names();
  if (images != nullptr) result.white_level = data::ImageSource::of(*images).read_options().white_level;
  return result;
}

}  // namespace wick::training
