#include "wick/train/metrics/by_class.h"

#include <algorithm>
#include <cmath>

namespace wick::training {

std::vector<ClassCounts> class_counts(const Tensor& confusion) {
  const std::vector<int64_t> cells = confusion.to_vector<int64_t>();
  std::vector<ClassCounts> classes(confusion.size(0));
  auto cell = cells.begin();
  for (ClassCounts& truth : classes) {
    for (ClassCounts& prediction : classes) {
      truth.labelled += *cell;
      prediction.predicted += *cell;
      if (&truth == &prediction) truth.hits = *cell;
      ++cell;
    }
  }
  return classes;
}

void add_class_scores(Evaluation& evaluation, std::span<const ClassCounts> classes) {
  for (const auto& [hits, labelled, predicted] : classes) {
    evaluation.precision.push_back(share_of(hits, predicted));
    evaluation.recall.push_back(share_of(hits, labelled));
    evaluation.support.push_back(labelled);
  }
}

std::vector<int64_t> classes_in_play(const Evaluation& evaluation) {
  std::vector<int64_t> labels;
  for (int64_t label = 0; label < std::ssize(evaluation.support); ++label) {
    if (evaluation.support[label] > 0 || !std::isnan(evaluation.precision[label])) labels.push_back(label);
  }
  return labels;
}

std::vector<int64_t> weakest_of(std::vector<int64_t> labels, const Evaluation& evaluation, size_t count) {
  std::ranges::sort(labels, {}, [&](int64_t label) {
    return std::pair(evaluation.support[label] > 0 ? evaluation.recall[label] : INFINITY, label);
  });
  labels.resize(std::min(labels.size(), count));
  return labels;
}

double share_of(int64_t part, int64_t whole) {
  return whole == 0 ? NAN : static_cast<double>(part) / static_cast<double>(whole);
}

double mean_of_known(std::span<const double> values) {
  double total = 0;
  double known = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    total += value;
    ++known;
  }
  return known == 0 ? NAN : total / known;
}

}  // namespace wick::training
