// A backbone, which maps images [N, 3, H, W] to [N, num_features()], and a head on those features.
#pragma once

#include "wick/nn/models/head.h"
#include "wick/tensor/io/file.h"

namespace wick::nn::models {

namespace detail {
class UntrainedHead;
}

class Model : public Layer {
 public:
  Tensor forward(const Tensor& x) override;
  /// What the head is given.
  Tensor features(const Tensor& x);
  int64_t num_features() const { return num_features_; }
  /// Its path() is what its keys start with.
  Layer& head() { return *head_; }

  /// Freezes every parameter but the head's.
  void freeze_backbone();

  /// Loads what load() makes of `source`, a file or "hf:OWNER/REPO". All but the head must fit, or nothing
  /// changes. Returns whether the head was loaded too, for which it must fit and, if this model has
  /// class_names(), the source must have the same.
  bool load_pretrained(const std::filesystem::path& source, const LoadFileOptions& options = {});
  /// Whether load_pretrained passed over the head, and nothing has trained or loaded it since.
  bool has_untrained_head() const;

 protected:
  /// The constructor of a family calls this with the head, once it has added that to its tree.
  void set_head(Layer& head, int64_t num_features);

 private:
  virtual Tensor forward_features(const Tensor& x) = 0;

  Layer* head_ = nullptr;
  int64_t num_features_ = 0;
  std::shared_ptr<detail::UntrainedHead> untrained_head_;
};

}  // namespace wick::nn::models
