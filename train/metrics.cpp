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
#include "wick/ops/softmax.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"
#include "wick/train/metrics/by_class.h"
#include "wick/train/metrics/in_eval_mode.h"
#include "wick/train/metrics/multilabel.h"
#include "wick/train/metrics/over_ranks.h"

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

void add_iou(Evaluation& evaluation, std::span<const ClassCounts> classes) {
  for (const auto& [both, labelled, predicted] : classes)
    evaluation.iou.push_back(share_of(both, labelled + predicted - both));
  evaluation.mean_iou = mean_of_known(evaluation.iou);
}

/// Without a confusion matrix, `totals` has the three numbers of ClassCounts for each class.
void add_by_class(Evaluation& evaluation, const Tensor& totals) {
  std::vector<ClassCounts> classes;
  if (evaluation.confusion.defined()) {
    classes = class_counts(evaluation.confusion);
    add_iou(evaluation, classes);
  } else {
    const std::vector<int64_t> counts = totals.to_vector<int64_t>();
    for (size_t i = 0; i < counts.size(); i += 3)
      classes.push_back({counts[i], counts[i + 1], counts[i + 2]});
  }
  add_class_scores(evaluation, classes);
  evaluation.balanced_accuracy = mean_of_known(evaluation.recall);
}

void check_labels(const Tensor& scores, const Tensor& labels, int64_t classes) {
  check_floating(op, {"the scores", scores});
  check_defined(op, {"the labels", labels});
  const bool is_index = labels.dtype() == DType::int64;
  const bool is_multilabel = labels.dim() == 2 && is_floating(labels.dtype());
  const bool is_per_pixel = labels.dim() == 3 && (is_index || labels.dtype() == DType::uint8);
  if (!(is_index && labels.dim() == 1) && !is_multilabel && !is_per_pixel) {
    fail(op,
         "the labels are {} {}, but must be int64 [N], floating [N, classes], or int64 or uint8 [N, H, W]",
         labels.dtype(), labels.shape());
  }
  if (is_multilabel && labels.shape() != scores.shape())
    fail(op, "the scores are {}, but must be {}, as the labels are", scores.shape(), labels.shape());
  Shape wanted = is_multilabel ? Shape{labels.size(0)} : labels.shape();
  wanted.insert(1, classes > 0 || scores.dim() < 2 ? classes : scores.size(1));
  if (scores.shape() != wanted) {
    fail(op, "the scores are {}, but must be [{}, {}{}]", scores.shape(), labels.size(0),
         classes > 0 ? std::to_string(classes) : "classes",
         is_per_pixel ? fmt::format(", {}, {}", labels.size(1), labels.size(2)) : "");
  }
  if (is_per_pixel && scores.size(1) > most_confused_classes) {
    fail(op, "the scores {} are for {} classes, but pixels may have at most {}", scores.shape(),
         scores.size(1), most_confused_classes);
  }
}

/// There are no names where the labels are bare numbers, as those of tensors in memory are.
std::vector<std::string> named_classes(const data::ImageDataset& images) {
  const bool is_in_memory = data::ImageSource::of(images).all_images().defined();
  return is_in_memory && are_numbers(images.classes()) ? std::vector<std::string>() : images.classes();
}

/// `targets` has a label for each image, or a row with a 1 for each of its labels.
std::vector<int64_t> labels_in_use(const Tensor& targets) {
  if (targets.dim() == 1) return targets.to_vector<int64_t>();
  std::vector<int64_t> labels;
  for (int64_t label = 0; const double images : targets.sum(0).to_vector<double>()) {
    if (images > 0) labels.push_back(label);
    ++label;
  }
  return labels;
}

/// The model's output for each of the set's classes, or nothing if the labels serve as they are. A class that
/// the model lacks, and that no image has, gets -1.
std::vector<int64_t> outputs_by_name(const std::vector<std::string>& outputs,
                                     const std::vector<std::string>& classes,
                                     const data::ImageDataset& images) {
  if (outputs.empty() || classes.empty() || outputs == classes) return {};
  std::map<std::string, int64_t> places;
  for (int64_t place = 0; const std::string& name : outputs) places.emplace(name, place++);
  const auto is_known = [&](const std::string& name) { return places.contains(name); };
  // A model that was trained on bare numbers says nothing of names.
  if (are_numbers(outputs) && std::ranges::none_of(classes, is_known)) return {};

  const Tensor targets = images.targets();
  std::vector<int64_t> mapped(classes.size(), -1);
  for (const int64_t label : labels_in_use(targets)) {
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

/// What index_select takes to turn the set's targets into the model's. Rows of several labels are first given
/// a last column of zeros, for the outputs that the set lacks.
std::vector<int64_t> lookup_table(const std::vector<int64_t>& outputs, int64_t output_count,
                                  bool is_multilabel) {
  if (!is_multilabel) return outputs;
  std::vector<int64_t> columns(output_count, std::ssize(outputs));
  for (int64_t column = 0; column < std::ssize(outputs); ++column) {
    if (outputs[column] >= 0) columns[outputs[column]] = column;
  }
  return columns;
}

Tensor looked_up(const Tensor& targets, const Tensor& table) {
  if (!table.defined()) return targets;
  if (targets.dim() == 1) return index_select(table, 0, targets);
  return index_select(cat({targets, zeros_like(targets.slice(1, 0, 1))}, 1), 1, table);
}

}  // namespace

std::array<double, 2> Evaluation::accuracy_interval() const {
  // The normal distribution has 95% within this many deviations.
  constexpr double z = 1.959963984540054;
  if (samples < 1) return {0, 1};
  const auto n = static_cast<double>(samples);
  const double centre = (n * accuracy + z * z / 2) / (n + z * z);
  const double margin = z * std::sqrt(n * accuracy * (1 - accuracy) + z * z / 4) / (n + z * z);
  return {accuracy == 0 ? 0 : centre - margin, accuracy == 1 ? 1 : centre + margin};
}

Metrics::Metrics(dist::World world, MetricsOptions options)
    : world_(std::move(world)), options_(std::move(options)) {
  if (options_.top_k < 1) fail(op, "top_k is {}, but must be at least 1", options_.top_k);
  if (options_.most_mistakes < 0)
    fail(op, "most_mistakes is {}, but must not be negative", options_.most_mistakes);
}

void Metrics::update(const Tensor& scores, const Tensor& labels) {
  check_labels(scores, labels, classes_);
  if (labels.numel() == 0) return;
  const NoGrad no_grad;
  const bool is_multilabel = labels.dim() == 2;
  const Tensor loss = options_.loss ? options_.loss(scores, labels)
                      : is_multilabel
                          ? binary_cross_entropy_with_logits(scores, labels.to(scores.dtype()))
                          : cross_entropy(scores, labels, {.ignore_index = options_.ignore_index});
  if (loss.numel() != 1) fail(op, "the loss is {}, but must be one number: the batch's mean", loss.shape());
  if (labels.dim() == 3) {
    add_pixels(scores, labels.to(DType::int64), loss.reshape({}));
  } else if (is_multilabel) {
    multilabel_rows_.push_back(cat({scores.to(DType::float32), labels.to(DType::float32)}, 1));
    summed_losses_.push_back(loss.reshape({}).to(compute_dtype(loss.dtype())) * labels.size(0));
  } else {
    confidences_.push_back(softmax(scores.to(compute_dtype(scores.dtype())), 1).max(1).values);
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
  summed_losses_.push_back(
      where(count > 0, loss.to(compute_dtype(loss.dtype())).to(count.device()) * count, 0));
}

std::vector<Mistake> Metrics::own_mistakes(const std::vector<int64_t>& outcomes, int64_t width) const {
  std::vector<Mistake> mistakes;
  if (outcomes.empty()) return mistakes;
  for (int64_t index = 0; const double confidence : cat(confidences_).to_vector<double>()) {
    const int64_t label = outcomes[index * width];
    const int64_t prediction = outcomes[index * width + 1];
    if (label != prediction && label != options_.ignore_index)
      mistakes.push_back({index, label, prediction, confidence});
    ++index;
  }
  return mistakes;
}

Evaluation Metrics::compute() const {
  const auto on_host = [](const std::vector<Tensor>& numbers) {
    return numbers.empty() ? std::vector<double>() : stack(numbers).to_vector<double>();
  };
  const std::vector<int64_t> outcomes =
      outcomes_.empty() ? std::vector<int64_t>() : cat(outcomes_, 0).to_vector<int64_t>();
  const int64_t width = 2 + std::min(options_.top_k, classes_);
  double loss_sum = 0;
  for (const double sum : on_host(summed_losses_)) loss_sum += sum;
  for (int64_t batch = 0, row = 0; const double mean : on_host(losses_)) {
    double count = 0;
    for (const int64_t end = row + outcomes_[batch++].size(0); row < end; ++row)
      count += outcomes[row * width] != options_.ignore_index ? 1 : 0;
    if (count > 0) loss_sum += mean * count;
  }
  // A rank without samples knows neither the number of classes nor the kind of labels.
  const Tensor ranks = dist::gather_from_ranks(
      world_, tensor({loss_sum, classes_, multilabel_rows_.empty() ? 0 : 1}, {DType::float64}));
  const auto classes = ranks.select(1, 1).max().item<int64_t>();
  if (classes == 0) fail(op, "there are no samples, but at least one is needed");
  if (classes_ != 0 && classes_ != classes)
    fail(op, "this rank has scores for {} classes, but another for {}", classes_, classes);

  if (ranks.select(1, 2).max().item() > 0) {
    if (!outcomes.empty() || pixel_counts_.defined())
      fail(op, "some samples have one label and others a row of them, but all must have the same kind");
    const Tensor rows = multilabel_rows_.empty() ? zeros({0, 2 * classes}) : cat(multilabel_rows_);
    Evaluation result = score_multilabel(world_, rows.to(Device::cpu()), options_.most_mistakes);
    result.loss = ranks.select(1, 0).sum().item() / static_cast<double>(result.samples);
    return result;
  }

  const bool has_confusion = classes <= most_confused_classes;
  std::vector<int64_t> counts =
      pixel_counts_.defined() ? pixel_counts_.to_vector<int64_t>()
                              : std::vector<int64_t>(confusion + classes * (has_confusion ? classes : 3));
  for (auto row = outcomes.begin(); row != outcomes.end(); row += width) {
    const int64_t label = row[0];
    const int64_t prediction = row[1];
    if (label == options_.ignore_index) continue;
    if (label < 0 || label >= classes)
      fail(op, "a label is {}, but the scores are for the classes 0 to {}", label, classes - 1);
    ++counts[samples];
    counts[hits] += prediction == label ? 1 : 0;
    counts[top_k_hits] += std::count(row + 2, row + width, label);
    if (has_confusion) {
      ++counts[confusion + label * classes + prediction];
    } else {
      counts[confusion + 3 * label] += prediction == label ? 1 : 0;
      ++counts[confusion + 3 * label + 1];
      ++counts[confusion + 3 * prediction + 2];
    }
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
  add_by_class(result, totals.slice(0, confusion));
  result.mistakes = most_confident(world_, own_mistakes(outcomes, width), options_.most_mistakes);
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
  const Tensor table =
      outputs.empty()
          ? Tensor()
          : tensor(lookup_table(outputs, std::ssize(model.class_names()), images->targets().dim() == 2),
                   {.device = batches.options().device});

  const NoGrad no_grad;
  const InEvalMode eval_mode(model);
  dist::broadcast_parameters(model.named_buffers(), world);
  Metrics metrics(world, options);
  for (const auto [x, y] : batches.for_evaluation()) metrics.update(model(x), looked_up(y, table));
  Evaluation result = metrics.compute();
  result.classes = classes.empty() || model.class_names().empty() ? classes : model.class_names();
  if (images != nullptr) result.white_level = data::ImageSource::of(*images).read_options().white_level;
  return result;
}

}  // namespace wick::training
