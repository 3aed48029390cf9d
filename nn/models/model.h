// A backbone, which maps images [N, 3, H, W] to [N, num_features()], and a head on those features.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "wick/nn/models/head.h"
#include "wick/tensor/io/file.h"

namespace wick::nn {
class Sequential;
}

namespace wick::nn::models {

namespace detail {
class AuxiliaryHeads;
class UntrainedHead;
}  // namespace detail

struct CreateOptions;
struct Preprocessing;

struct AuxiliaryHeadOptions {
  /// Its loss counts this many times the head's.
  double loss_weight = 1;
  /// It is left out for images with a shorter side, and for a smaller batch, which it could not take.
  int64_t min_size = 1;
  int64_t min_batch = 1;
};

class Model : public Layer {
 public:
  Tensor forward(const Tensor& x) override;
  void train(bool mode = true) override;
  /// What the head is given.
  Tensor features(const Tensor& x);
  int64_t num_features() const { return num_features_; }
  /// Its path() is what its keys start with.
  Layer& head() { return *head_; }
  /// What create() made it for; 0 if it was made in another way.
  int64_t image_size() const { return image_size_; }
  /// The number that create() was given as its head; otherwise 0.
  int64_t num_classes() const { return num_classes_; }

  /// The last layers of GoogLeNet's and Inception's side branches, which also score the classes.
  std::vector<Layer*> auxiliary_heads();
  /// What those gave in the last call, if it was in training mode. They last as long as that call's result,
  /// or anything computed from it.
  std::vector<Tensor> auxiliary_logits() const;
  /// `criterion(logits)` plus, with its paper's weight, the criterion of each of auxiliary_logits().
  /// `logits` must be the result of the last call.
  Tensor training_loss(const Tensor& logits, const std::function<Tensor(const Tensor& logits)>& criterion);

  /// Whether images that were normalised for ImageNet are first brought to the range from -1 to 1, as the
  /// published weights of GoogLeNet and Inception need. It is off until it is set, or weights ask for it.
  bool transform_input() const { return transform_input_.value_or(false); }
  void set_transform_input(bool transform_input) { transform_input_ = transform_input; }

  /// Freezes every parameter but the heads'.
  void freeze_backbone();

  /// Loads `source`: a file, a folder or "hf:OWNER/REPO", with the keys of torchvision, timm or transformers.
  /// All but the heads must fit, or nothing changes. The model takes the settings that the weights were made
  /// with, such as an epsilon. Returns whether the head was loaded too, for which it must fit and, if this
  /// model has class_names(), the source must have the same.
  bool load_pretrained(const std::filesystem::path& source, const LoadFileOptions& options = {});
  /// Writes a safetensors file with the state, the class names, those settings and the loaded weights'
  /// preprocessing, for load_pretrained and pretrained_config.
  void save_pretrained(const std::filesystem::path& path);
  /// Whether load_pretrained passed over the head, and nothing has trained or loaded it since.
  bool has_untrained_head() const;

 protected:
  /// The constructor of a family calls this with the head, once it has added that to its tree.
  void set_head(Layer& head, int64_t num_features);
  /// The same where the head is the last layer of `classifier`, which then takes what forward_features gives.
  void set_classifier(Sequential& classifier, int64_t num_features);
  /// The same for a `branch` from a feature map to logits, whose last layer `head` the Head made of
  /// `num_features`.
  void add_auxiliary_head(Layer& branch, Layer& head, int64_t num_features, AuxiliaryHeadOptions options);
  /// forward_features calls this with the branch's input. The branch runs only in training mode.
  void run_auxiliary(Layer& branch, const Tensor& x);

 private:
  friend std::unique_ptr<Model> create(std::string_view name, const Head& head, CreateOptions options);
  friend struct ModelAccess;

  virtual Tensor forward_features(const Tensor& x) = 0;
  /// forward_features, after checking the images and transforming them if that is asked for.
  Tensor run_backbone(const Tensor& x);

  Layer* head_ = nullptr;
  Sequential* classifier_ = nullptr;
  int64_t num_features_ = 0;
  int64_t image_size_ = 0;
  int64_t num_classes_ = 0;
  std::optional<bool> transform_input_;
  /// By the layer's path, each epsilon that loaded weights have replaced.
  std::map<std::string, double> replaced_eps_;
  /// That of the weights last loaded, if they had one.
  std::shared_ptr<const Preprocessing> preprocessing_;
  std::shared_ptr<detail::AuxiliaryHeads> auxiliary_;
  std::shared_ptr<detail::UntrainedHead> untrained_head_;
};

}  // namespace wick::nn::models
