// A trained run, ready to tell the class of an image.
//
//   training::Classifier classifier("runs/photos");
//   const Tensor probabilities = classifier.probabilities("cat.jpg");
//   std::cout << classifier.classes()[probabilities.argmax().item<int64_t>()];
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wick/data/read_image.h"
#include "wick/data/transforms.h"
#include "wick/nn/module.h"
#include "wick/train/task.h"

namespace wick::training {

struct ClassifierOptions {
  Device device{};
  /// In place of the run's own. A run needs it if its preprocessing has a Lambda, or if it recorded none.
  std::optional<data::Transform> preprocessing{};
  /// In place of the run's own. A run in format 1 has none, and is taken for multiclass.
  std::optional<Task> task{};
};

enum class ChannelOrder : uint8_t { rgb, bgr };

/// An image in the caller's memory, with three bytes to a pixel, as OpenCV and cameras give it.
struct Pixels {
  /// The top left pixel.
  const uint8_t* data;
  int64_t height;
  int64_t width;
  /// It has no default, since the wrong one would go unnoticed. OpenCV's is `bgr`.
  std::optional<ChannelOrder> order;
  /// The bytes from one row to the next, which are negative for an image that lies bottom up. 0 means no
  /// gaps.
  int64_t row_stride = 0;
};

/// `run` is the folder of a Run or of a finished search, its checkpoint, or a file of weights that it saved.
/// A folder gives its best weights, if the run kept any. Many threads may predict with one at once.
class Classifier {
 public:
  /// Builds the model that the run names, one of nn::models, with the run's head.
  explicit Classifier(const std::filesystem::path& run, const ClassifierOptions& options = {});
  /// Gives `model`, which must outlive this, the run's weights, the device and eval mode. It must return
  /// logits or log-probabilities, unless its last op is softmax or, for several labels, sigmoid.
  Classifier(const std::filesystem::path& run, nn::Layer& model, const ClassifierOptions& options = {});
  Classifier(Classifier&&) noexcept;
  Classifier& operator=(Classifier&&) noexcept;
  ~Classifier();

  /// Empty if the run's data set had no names for them.
  const std::vector<std::string>& classes() const;
  /// The run's, without its random changes. It first makes an image grey if the training images were, and
  /// gives it their size if they had one size and nothing resizes it before it is cropped or padded.
  const data::Transform& preprocessing() const;
  nn::Layer& model() const;
  Task task() const;
  /// How the training images were read, if the run knows.
  const std::optional<data::ReadImageOptions>& read_options() const;

  /// From uint8 [C, H, W] to [classes], or from [N, C, H, W] to [N, classes], on the CPU. Outputs beyond the
  /// classes keep their share, so a row may then add up to less than 1. With several labels for an image,
  /// each class has a probability of its own.
  Tensor probabilities(const Tensor& images) const;
  /// The same for pixels, which are read where they lie.
  Tensor probabilities(const Pixels& image) const;
  /// The same for an image file. It is read as the training images were. If the run does not know how that
  /// was, a file for which it matters is refused.
  Tensor probabilities(const std::filesystem::path& image) const;

  /// The two halves of that, for batches of files: one file as the model takes it, and the probabilities for
  /// a stack of such tensors.
  Tensor prepare(const std::filesystem::path& image) const;
  Tensor probabilities_of_prepared(const Tensor& batch) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wick::training
