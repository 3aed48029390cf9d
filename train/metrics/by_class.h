// The scores of each class, from how often it was true, predicted, and both.
#pragma once

#include <span>
#include <vector>

#include "wick/train/metrics.h"

namespace wick::training {

struct ClassCounts {
  int64_t hits = 0;
  int64_t labelled = 0;
  int64_t predicted = 0;
};

/// `confusion` is square, with a row for each true class.
std::vector<ClassCounts> class_counts(const Tensor& confusion);
/// Sets the precision, the recall and the support.
void add_class_scores(Evaluation& evaluation, std::span<const ClassCounts> classes);

/// The classes that have a sample or a prediction.
std::vector<int64_t> classes_in_play(const Evaluation& evaluation);
/// The `count` of `labels` that have the lowest recall, with the lowest first.
std::vector<int64_t> weakest_of(std::vector<int64_t> labels, const Evaluation& evaluation, size_t count);

/// NaN if `whole` is 0.
double share_of(int64_t part, int64_t whole);
/// The mean of those that are not NaN, or NaN if all are.
double mean_of_known(std::span<const double> values);

}  // namespace wick::training
