// What a program has frozen, thawed or put in another mode since its run was made. A program may do so once,
// in an epoch that a resumed run does not repeat.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "wick/nn/module.h"

namespace wick::training {

class ModelModes {
 public:
  /// Notes how the model stands. It must outlive this.
  explicit ModelModes(nn::Module& model) : model_(model), at_start_(read()) {}

  /// Texts such as "frozen fc.weight" and "eval layer1.0", for all that differs from the start.
  std::vector<std::string> changes() const;
  void apply(const std::vector<std::string>& changes) const;

 private:
  std::set<std::string> read() const;

  nn::Module& model_;
  std::set<std::string> at_start_;
};

}  // namespace wick::training
