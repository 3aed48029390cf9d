#include "wick/train/metrics/multilabel.h"

#include <algorithm>
#include <cmath>

#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"
#include "wick/train/metrics/by_class.h"
#include "wick/train/metrics/over_ranks.h"

namespace wick::training {
namespace {

/// One for each sample that has a wrong answer: the answer of which the model was surest.
std::vector<Mistake> wrong_samples(const Tensor& rows) {
  const int64_t classes = rows.size(1) / 2;
  std::vector<Mistake> mistakes;
  for (int64_t index = 0; index < rows.size(0); ++index) {
    const float* const logits = rows.data<float>() + index * 2 * classes;
    const float* const targets = logits + classes;
    int64_t worst = Mistake::none;
    for (int64_t c = 0; c < classes; ++c) {
      const bool is_wrong = (logits[c] > 0) != (targets[c] == 1);
      if (is_wrong && (worst == Mistake::none || std::abs(logits[c]) > std::abs(logits[worst]))) worst = c;
    }
    if (worst == Mistake::none) continue;
    const bool is_missed = targets[worst] == 1;
    mistakes.push_back({index, is_missed ? worst : Mistake::none, is_missed ? Mistake::none : worst,
                        1 / (1 + std::exp(-std::abs(double{logits[worst]})))});
  }
  return mistakes;
}

struct Answer {
  float logit;
  bool is_present;
};

/// The precision at each threshold, weighted by the recall that it adds. Equal logits share a threshold.
double average_precision(std::vector<Answer>& answers) {
  std::ranges::sort(answers, std::greater(), &Answer::logit);
  double sum = 0;
  int64_t found = 0;
  int64_t counted = 0;
  for (int64_t i = 0; i < std::ssize(answers); ++i) {
    found += answers[i].is_present ? 1 : 0;
    if (i + 1 < std::ssize(answers) && answers[i + 1].logit == answers[i].logit) continue;
    sum += static_cast<double>(found - counted) * share_of(found, i + 1);
    counted = found;
  }
  return found == 0 ? NAN : sum / static_cast<double>(found);
}

}  // namespace

Evaluation score_multilabel(const dist::World& world, const Tensor& rows, int64_t most_mistakes) {
  const Tensor all = cat_over_ranks(world, rows).contiguous();
  const float* const values = all.data<float>();
  const int64_t classes = all.size(1) / 2;
  Evaluation result{.samples = all.size(0), .top_k_accuracy = NAN, .mean_iou = NAN, .is_multilabel = true};
  std::vector<ClassCounts> counts(classes);
  std::vector<Answer> answers(result.samples);
  for (int64_t c = 0; c < classes; ++c) {
    for (int64_t i = 0; i < result.samples; ++i) {
      const float logit = values[2 * i * classes + c];
      const float target = values[(2 * i + 1) * classes + c];
      if (target != 0 && target != 1)
        fail("Metrics", "a target is {}, but with several labels for a sample each must be 0 or 1", target);
      // NaN cannot be sorted.
      answers[i] = {std::isnan(logit) ? -INFINITY : logit, target == 1};
      counts[c].labelled += target == 1 ? 1 : 0;
      counts[c].predicted += logit > 0 ? 1 : 0;
      counts[c].hits += target == 1 && logit > 0 ? 1 : 0;
    }
    result.average_precision.push_back(average_precision(answers));
  }
  add_class_scores(result, counts);
  result.mean_average_precision = mean_of_known(result.average_precision);

  std::vector<Mistake> mistakes = wrong_samples(rows.contiguous());
  const int64_t wrong = dist::reduce_over_ranks(world, {std::ssize(mistakes)}, dist::ReduceOp::sum).front();
  result.accuracy = share_of(result.samples - wrong, result.samples);
  result.mistakes = most_confident(world, std::move(mistakes), most_mistakes);
  return result;
}

}  // namespace wick::training
