// The file that keeps, from run to run, which plan was fastest for each convolution. A line only picks among
// cuDNN's valid plans, so a wrong one can cost time but not change a result's precision.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "wick/ops/cuda/conv_plan.h"

namespace wick::cuda {

struct PlanChoice {
  /// An index into ConvAlgorithm::forms_of().
  size_t form = 0;
  /// ConvPlan::position().
  int64_t position = 0;
};

/// It reads the file once. A file that cannot be read or written only makes the next run time its plans
/// again.
class PlanCache {
 public:
  explicit PlanCache(Device device);

  std::optional<PlanChoice> find(const ConvProblem& problem) const;
  void add(const ConvProblem& problem, PlanChoice choice) const;

 private:
  std::string key_of(const ConvProblem& problem) const;

  /// The card and the libraries' releases.
  std::string machine_;
  /// It is empty if there is to be no file.
  std::filesystem::path path_;
  std::map<std::string, PlanChoice> choices_;
};

}  // namespace wick::cuda
