// A scope in which a model is in eval mode.
#pragma once

#include <utility>
#include <vector>

#include "wick/nn/module.h"

namespace wick::training {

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

}  // namespace wick::training
