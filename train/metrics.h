// Scoring a classifier of images or of pixels. The counts are exact over all ranks, however the samples fall
// between them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "wick/data/loader.h"
#include "wick/dist/world.h"
#include "wick/nn/module.h"

namespace wick::training {

/// With a label for each pixel, each pixel is a sample. Samples with the ignored label count nowhere.
struct Evaluation {
  /// The mean over the samples.
  double loss = 0;
  /// The accuracy, from 0 to 1.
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
};

struct MetricsOptions {
  int64_t top_k = 5;
  /// The mean loss of those samples of a batch that count; by default cross_entropy.
  std::function<Tensor(const Tensor& scores, const Tensor& labels)> loss{};
  int64_t ignore_index = -100;
};

class Metrics {
 public:
  explicit Metrics(dist::World world = dist::World(), MetricsOptions options = {});

  /// Adds scores [N, classes] and int64 labels [N], or scores [N, classes, H, W] and int64 or uint8 labels
  /// [N, H, W]. It does not wait for the device.
  void update(const Tensor& scores, const Tensor& labels);
  /// The scores of all ranks' samples so far. Every rank must call it, even one that had none.
  Evaluation compute() const;

 private:
  void add_pixels(const Tensor& scores, const Tensor& labels, const Tensor& loss);

  dist::World world_;
  MetricsOptions options_;
  int64_t classes_ = 0;
  // One tensor for each batch.
  std::vector<Tensor> losses_;
  /// A row for each sample: its label, the prediction, and the top k classes.
  std::vector<Tensor> outcomes_;
  /// Pixels are too many to keep, so they are counted on the device, and each batch leaves its summed loss.
  Tensor pixel_counts_;
  std::vector<Tensor> pixel_losses_;
};

/// Scores `model`, in eval mode and with the buffers of rank 0, on each sample of `batches` once. Every rank
/// must call it. The model's modes are restored. If the model knows its classes, as it does in a Run or a
/// Classifier, the set's labels are matched to them by name.
Evaluation evaluate(nn::Layer& model, const data::Loader& batches, const dist::World& world = dist::World(),
                    const MetricsOptions& options = {});

}  // namespace wick::training
