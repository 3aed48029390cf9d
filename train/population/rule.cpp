#include "wick/train/population/rule.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "wick/tensor/check.h"
#include "wick/tensor/philox.h"

namespace wick::training {
namespace {

constexpr std::string_view op = "train_population";
constexpr int64_t most_trials = 10'000;

class Draws {
 public:
  Draws(uint64_t seed, int64_t round)
      : key_{.seed = seed, .stream = 0x9B7, .draw = static_cast<uint64_t>(round)} {}

  /// In [0, 1).
  double unit() { return random_words(key_, position_++).w0 * 0x1p-32; }

  double from(const Range& range) {
    const double high = range.integer ? range.high + 1 : range.high;
    const double value =
        range.log ? range.low * std::pow(high / range.low, unit()) : std::lerp(range.low, high, unit());
    return range.integer ? std::floor(value) : value;
  }

 private:
  RandomKey key_;
  uint64_t position_ = 0;
};

double mutated(double value, const Range& range, double resample_probability, Draws& draws) {
  if (draws.unit() < resample_probability) return draws.from(range);
  // As in Ray, the result may leave the range.
  const double scaled = value * (draws.unit() < 0.5 ? 0.8 : 1.2);
  return range.integer ? std::trunc(scaled) : scaled;
}

void check(const Hyperparameter& parameter) {
  const std::string& flag = parameter.flag;
  if (!flag.starts_with("--"))
    fail(op, "a hyperparameter is called \"{}\", but must be a flag such as --lr", flag);
  if (parameter.grid.empty() && !parameter.range) fail(op, "{} needs a grid or a range", flag);
  if (!std::ranges::all_of(parameter.grid, [](double value) { return std::isfinite(value); }))
    fail(op, "the grid of {} holds a value that is not finite", flag);
  if (!parameter.range) return;
  const Range& range = *parameter.range;
  if (!(range.low <= range.high && std::isfinite(range.high - range.low)) || (range.log && range.low <= 0)) {
    fail(op, "{} has the range [{}, {}], but needs finite bounds in order{}", flag, range.low, range.high,
         range.log ? ", above 0" : "");
  }
}

}  // namespace

void check(const PopulationOptions& options) {
  for (const auto& [name, count] : {std::pair{"interval", options.interval},
                                    {"samples", options.samples},
                                    {"ranks_per_trial", options.ranks_per_trial}}) {
    if (count < 1) fail(op, "{} is {}, but must be at least 1", name, count);
  }
  if (!(options.quantile_fraction >= 0 && options.quantile_fraction <= 0.5))
    fail(op, "quantile_fraction is {}, but must be from 0 to 0.5", options.quantile_fraction);
  if (!(options.resample_probability >= 0 && options.resample_probability <= 1))
    fail(op, "resample_probability is {}, but must be from 0 to 1", options.resample_probability);
  auto trials = static_cast<double>(options.samples);
  std::set<std::string> flags;
  for (const Hyperparameter& parameter : options.hyperparameters) {
    check(parameter);
    if (!flags.insert(parameter.flag).second) fail(op, "{} is given twice", parameter.flag);
    trials *= static_cast<double>(std::max<size_t>(parameter.grid.size(), 1));
  }
  if (trials > most_trials)
    fail(op, "these options make {} trials, but the limit is {}", trials, most_trials);
}

std::vector<Trial> first_trials(const PopulationOptions& options, uint64_t seed) {
  Draws draws(seed, 0);
  std::vector<Trial> trials(options.samples);
  for (const Hyperparameter& parameter : options.hyperparameters) {
    std::vector<Trial> longer;
    for (const Trial& trial : trials) {
      for (const double value : parameter.grid.empty() ? std::vector{0.0} : parameter.grid)
        longer.emplace_back(trial).values.push_back(value);
    }
    trials = std::move(longer);
  }
  for (Trial& trial : trials) {
    for (size_t i = 0; i < trial.values.size(); ++i) {
      const Hyperparameter& parameter = options.hyperparameters[i];
      if (parameter.grid.empty()) trial.values[i] = draws.from(parameter.range.value());
    }
  }
  return trials;
}

std::vector<int64_t> ranking(std::span<const Trial> trials, Objective objective) {
  std::vector<int64_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) {
    const double score = trials[i].score;
    return std::pair(std::isnan(score)                       ? INFINITY
                     : objective == Objective::test_accuracy ? -score
                                                             : score,
                     i);
  });
  return order;
}

std::vector<Trial> next_trials(std::span<const Trial> trials, const PopulationOptions& options, uint64_t seed,
                               int64_t round) {
  std::vector<Trial> next(trials.begin(), trials.end());
  for (Trial& trial : next) trial.source = -1;
  const int64_t size = std::ssize(trials);
  const int64_t quantile = std::min(
      static_cast<int64_t>(std::ceil(static_cast<double>(size) * options.quantile_fraction)), size / 2);
  const int64_t sound =
      std::ranges::count_if(trials, [](const Trial& trial) { return !std::isnan(trial.score); });
  const int64_t sources = std::min(quantile, sound);
  if (sources == 0) return next;

  const std::vector<int64_t> order = ranking(trials, options.objective);
  Draws draws(seed, round);
  for (int64_t place = size - quantile; place < size; ++place) {
    Trial& trial = next[order[place]];
    trial.source = order[static_cast<int64_t>(draws.unit() * static_cast<double>(sources))];
    trial.values = trials[trial.source].values;
    for (size_t i = 0; i < trial.values.size(); ++i) {
      if (const std::optional<Range>& range = options.hyperparameters[i].range)
        trial.values[i] = mutated(trial.values[i], *range, options.resample_probability, draws);
    }
  }
  return next;
}

}  // namespace wick::training
