#include "wick/data/sampler.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "wick/tensor/check.h"
#include "wick/tensor/random.h"

namespace wick::data {
namespace {

constexpr std::string_view weighted_op = "WeightedRandomSampler";

using Order = std::function<std::vector<int64_t>(int64_t)>;

std::vector<double> uniform_draws(int64_t count) {
  return rand({count}, {.dtype = DType::float64}).to_vector<double>();
}

/// The largest becomes 1, so that their sum can neither overflow nor vanish.
std::vector<double> relative_weights(const Tensor& weights) {
  check_defined(weighted_op, {"weights", weights});
  if (weights.dim() != 1)
    fail(weighted_op, "the weights are {}, but one dimension is expected", weights.shape());
  std::vector<double> values = weights.to_vector<double>();
  double largest = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]) || values[i] < 0)
      fail(weighted_op, "weight {} is {}, but weights must be finite and not negative", i, values[i]);
    largest = std::max(largest, values[i]);
  }
  if (largest == 0) fail(weighted_op, "no weight is positive, so there is nothing to draw");
  for (double& value : values) value /= largest;
  return values;
}

std::vector<int64_t> draw_with_replacement(const std::vector<double>& running_sums, int64_t count) {
  std::vector<int64_t> order;
  order.reserve(count);
  for (const double draw : uniform_draws(count)) {
    // This lies above 0 and at most at the total, so it never picks a weight of 0.
    const double point = (1 - draw) * running_sums.back();
    order.push_back(std::ranges::lower_bound(running_sums, point) - running_sums.begin());
  }
  return order;
}

/// Each sample waits for an exponential time at the rate of its weight, and they are taken as they arrive
/// (Efraimidis and Spirakis, 2006).
std::vector<int64_t> draw_without_replacement(const std::vector<double>& weights, int64_t count) {
  const std::vector<double> draws = uniform_draws(std::ssize(weights));
  std::vector<std::pair<double, int64_t>> arrivals;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) arrivals.emplace_back(-std::log1p(-draws[i]) / weights[i], i);
  }
  std::ranges::sort(arrivals);
  std::vector<int64_t> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = arrivals[i].second;
  return order;
}

Order weighted_order(const Tensor& weights, int64_t count, bool replacement) {
  // They are shared, since a loader copies its options.
  const auto values = std::make_shared<std::vector<double>>(relative_weights(weights));
  if (replacement) {
    std::partial_sum(values->begin(), values->end(), values->begin());
    return [=](int64_t /*epoch*/) { return draw_with_replacement(*values, count); };
  }
  if (const int64_t positive = std::ssize(*values) - std::ranges::count(*values, 0.0); positive < count) {
    fail(weighted_op, "num_samples is {}, but without replacement only {} samples can be drawn", count,
         positive);
  }
  return [=](int64_t /*epoch*/) { return draw_without_replacement(*values, count); };
}

}  // namespace

Sampler::Sampler(int64_t num_samples, Order order) : num_samples_(num_samples), order_(std::move(order)) {
  if (num_samples < 1) fail("Sampler", "num_samples is {}, but must be at least 1", num_samples);
  if (!order_) fail("Sampler", "the function is empty");
}

std::vector<int64_t> Sampler::operator()(int64_t epoch) const {
  std::vector<int64_t> order = order_(epoch);
  if (std::ssize(order) != num_samples_) {
    fail("Sampler", "the function returned {} indices for epoch {}, but num_samples is {}", order.size(),
         epoch, num_samples_);
  }
  return order;
}

WeightedRandomSampler::WeightedRandomSampler(const Tensor& weights, int64_t num_samples,
                                             const WeightedRandomSamplerOptions& options)
    : Sampler(num_samples, weighted_order(weights, num_samples, options.replacement)) {
  dataset_size_ = weights.numel();
}

}  // namespace wick::data
