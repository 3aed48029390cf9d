// The features of a set of photos, on which a head learns without running the frozen backbone again.
#pragma once

#include "wick/nn/models/model.h"
#include "wick/train/flags.h"

namespace wick::cli {

class Features {
 public:
  /// It only takes the memory, as a resumed Run gets its data set before the model has its weights.
  Features(nn::models::Model& net, std::shared_ptr<const data::Dataset> photos, const training::Flags& flags);

  /// Each photo's features and label, on the CPU.
  std::shared_ptr<const data::Dataset> dataset() const;
  /// The ranks share the work, and each ends with all of it.
  void compute(int64_t batch_size) const;

 private:
  nn::models::Model& net_;
  std::shared_ptr<const data::Dataset> photos_;
  const training::Flags& flags_;
  Tensor features_;
  Tensor labels_;
};

}  // namespace wick::cli
