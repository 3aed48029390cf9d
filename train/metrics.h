// Scoring a classifier of images or of pixels. The counts are exact over all ranks, however the samples fall
// between them.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "wick/data/loader.h"
#include "wick/dist/world.h"
#include "wick/nn/module.h"

namespace wick::training {

struct Mistake {
  /// With several labels for an image, a class that was missed has this for its prediction, and one that was
  /// wrongly found has it for its label.
  static constexpr int64_t none = -1;

  /// The sample's place in the scored set.
  int64_t index = 0;
  int64_t label = 0;
  int64_t prediction = 0;
  /// How likely the model held its wrong answer to be.
  double probability = 0;
};

/// With a label for each pixel, each pixel is a sample. Samples with the ignored label count nowhere.
struct Evaluation {
  /// The mean over the samples.
  double loss = 0;
  /// The share of samples that are right, from 0 to 1. One with several labels is right only if every class
  /// is.
  double accuracy = 0;
  int64_t samples = 0;
  /// The share of samples whose class is among the `top_k` highest scores.
  double top_k_accuracy = 0;
  /// int64 [classes, classes] on the CPU: a row for each true class, and a column for each predicted one.
  /// Undefined past 2,048 classes.
  Tensor confusion{};
  /// What the labels stood for, if the data set names them.
  std::vector<std::string> classes{};
  /// The value that was white, if the set had 16-bit grey images.
  std::optional<int64_t> white_level{};
  /// Intersection over union for each class. It is NaN for a class that is in no label and no prediction, and
  /// empty past 2,048 classes.
  std::vector<double> iou{};
  /// The mean of those that are not NaN.
  double mean_iou = 0;
  /// The mean recall of the classes that have samples, so that a rare class counts as much as a common one.
  double balanced_accuracy = std::numeric_limits<double>::quiet_NaN();
  /// For each class, the share of its predictions that are right. It is NaN for one that is never predicted.
  std::vector<double> precision{};
  /// For each class, the share of its samples that are found. It is NaN for one that has none.
  std::vector<double> recall{};
  /// How many samples each class has.
  std::vector<int64_t> support{};
  /// The most confident come first, and a sample has at most one. Pixels have none.
  std::vector<Mistake> mistakes{};

  /// Whether a sample has any number of labels. A class is then predicted if its probability is above 0.5,
  /// and there is no confusion matrix, IoU, top-k accuracy or balanced accuracy.
  bool is_multilabel = false;
  /// With several labels, the area under each class's curve of precision and recall, or NaN if it has no
  /// samples.
  std::vector<double> average_precision{};
  /// The mean of those that are not NaN.
  double mean_average_precision = std::numeric_limits<double>::quiet_NaN();

  /// Wilson's 95% interval for the accuracy on other samples from the same source. It takes the samples to be
  /// independent, which the pixels of an image are not.
  std::array<double, 2> accuracy_interval() const;
};

struct MetricsOptions {
  int64_t top_k = 5;
  /// The mean loss of those samples of a batch that count; by default cross_entropy or, for several labels,
  /// binary_cross_entropy_with_logits.
  std::function<Tensor(const Tensor& scores, const Tensor& labels)> loss{};
  int64_t ignore_index = -100;
  /// How many mistakes are kept.
  int64_t most_mistakes = 12;
};

class Metrics {
 public:
  explicit Metrics(dist::World world = dist::World(), MetricsOptions options = {});

  /// Adds scores [N, classes] with int64 labels [N] or floating 0s and 1s [N, classes], or scores
  /// [N, classes, H, W] with int64 or uint8 labels [N, H, W]. It does not wait for the device.
  void update(const Tensor& scores, const Tensor& labels);
  /// The scores of all ranks' samples so far. Every rank must call it, even one that had none. The
  /// mistakes' indices take the samples to have been dealt to the ranks in turn, as a Loader deals them.
  Evaluation compute() const;

 private:
  void add_pixels(const Tensor& scores, const Tensor& labels, const Tensor& loss);
  /// This rank's, from the host's copy of `outcomes_`.
  std::vector<Mistake> own_mistakes(const std::vector<int64_t>& outcomes, int64_t width) const;

  dist::World world_;
  MetricsOptions options_;
  int64_t classes_ = 0;
  // One tensor for each batch.
  std::vector<Tensor> losses_;
  /// A row for each sample: its label, the prediction, and the top k classes.
  std::vector<Tensor> outcomes_;
  /// The probability of each sample's prediction.
  std::vector<Tensor> confidences_;
  /// With several labels there is instead a row of each sample's scores and then its targets.
  std::vector<Tensor> multilabel_rows_;
  /// Pixels are too many to keep, so they are counted on the device.
  Tensor pixel_counts_;
  /// A batch of pixels, or of samples with several labels, leaves its summed loss in place of the mean.
  std::vector<Tensor> summed_losses_;
};

/// Scores `model`, in eval mode and with the buffers of rank 0, on each sample of `batches` once. Every rank
/// must call it. The model's modes are restored. If the model knows its classes, as it does in a Run or a
/// Classifier, the set's labels are matched to them by name.
Evaluation evaluate(nn::Layer& model, const data::Loader& batches, const dist::World& world = dist::World(),
                    const MetricsOptions& options = {});

}  // namespace wick::training
