#include "wick/data/subset.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "wick/data/image_source.h"
#include "wick/data/indices.h"
#include "wick/data/shard_order.h"
#include "wick/data/split_indices.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "Subset";

std::vector<int64_t> count_parts(int64_t samples, std::span<const Scalar> lengths) {
  constexpr std::string_view op = "random_split";
  double total = 0;
  bool are_whole = true;
  for (const Scalar length : lengths) {
    const auto value = length.to<double>();
    if (!(value >= 0)) fail(op, "a length is {}, but none may be negative", value);
    total += value;
    are_whole = are_whole && value == std::floor(value);
  }
  const bool are_fractions = std::abs(total - 1) < 1e-9;
  if (!are_fractions && !(are_whole && total == static_cast<double>(samples))) {
    fail(op, "the lengths add up to {}, but must be fractions that add up to 1 or counts that add up to {}",
         total, samples);
  }
  std::vector<int64_t> counts;
  for (const Scalar length : lengths)
    counts.push_back(
        static_cast<int64_t>(length.to<double>() * (are_fractions ? static_cast<double>(samples) : 1)));
  // As in PyTorch, what rounding down left over is dealt from the front.
  const int64_t left_over = samples - std::reduce(counts.begin(), counts.end());
  for (int64_t i = 0; i < left_over; ++i) ++counts[i % std::ssize(counts)];
  if (left_over < 0) *std::ranges::max_element(counts) += left_over;
  return counts;
}

}  // namespace

Subset::Subset(std::shared_ptr<const Dataset> dataset, std::vector<int64_t> indices)
    : dataset_(std::move(dataset)),
      indices_(std::make_shared<const std::vector<int64_t>>(std::move(indices))) {
  if (!dataset_) fail(op, "the data set is null");
  if (!indices_->empty()) check_indices(op, *indices_, dataset_->size());
}

int64_t Subset::size() const { return std::ssize(*indices_); }

Sample Subset::get(int64_t index) const {
  check_indices(op, {&index, 1}, size());
  return dataset_->get((*indices_)[index]);
}

Batch Subset::get_batch(std::span<const int64_t> indices) const {
  check_indices(op, indices, size());
  std::vector<int64_t> in_whole(indices.begin(), indices.end());
  for (int64_t& index : in_whole) index = (*indices_)[index];
  return dataset_->get_batch(in_whole);
}

std::string Subset::describe() const { return fmt::format("{} of {}", size(), dataset_->describe()); }

std::array<Subset, 2> stratified_split(const ImageDataset& dataset, double fraction, uint64_t seed) {
  constexpr std::string_view op = "stratified_split";
  if (!(fraction > 0 && fraction < 1)) fail(op, "the fraction is {}, but must lie between 0 and 1", fraction);
  auto [rest, held] = stratified_indices(dataset, fraction, seed);
  if (held.empty()) fail(op, "no class has two images, so none can be held out of {}", dataset.describe());
  return {Subset(dataset, std::move(rest)), Subset(dataset, std::move(held))};
}

SplitIndices stratified_indices(const ImageDataset& dataset, double fraction, uint64_t seed,
                                const std::vector<int64_t>& to_train) {
  const ImageSource& source = ImageSource::of(dataset);
  // The images without any label are a class of their own here.
  std::vector<std::vector<int64_t>> shuffled_classes(dataset.classes().size() + 1);
  for (const int64_t index : shard_order(dataset.size(), {}, seed)) {
    for (const int64_t label : source.classes_of(index)) shuffled_classes[label].push_back(index);
    if (source.classes_of(index).empty()) shuffled_classes.back().push_back(index);
  }
  std::ranges::stable_sort(shuffled_classes, {}, [](const auto& members) { return members.size(); });

  enum class Side : uint8_t { open, train, held_out };
  std::vector<Side> sides(dataset.size());
  for (const int64_t index : to_train) sides[index] = Side::train;
  std::vector<int64_t> not_held(dataset.classes().size());
  for (int64_t index = 0; index < dataset.size(); ++index) {
    for (const int64_t label : source.classes_of(index)) ++not_held[label];
  }
  for (const std::vector<int64_t>& members : shuffled_classes) {
    const int64_t share = std::llround(fraction * static_cast<double>(members.size()));
    int64_t wanted = members.size() < 2 ? 0 : std::clamp<int64_t>(share, 1, std::ssize(members) - 1);
    wanted -= std::ranges::count(members, Side::held_out, [&](int64_t index) { return sides[index]; });
    for (const int64_t index : members) {
      if (sides[index] != Side::open) continue;
      const std::span<const int64_t> labels = source.classes_of(index);
      const bool is_needed = std::ranges::any_of(labels, [&](int64_t label) { return not_held[label] == 1; });
      sides[index] = wanted > 0 && !is_needed ? Side::held_out : Side::train;
      if (sides[index] == Side::train) continue;
      --wanted;
      for (const int64_t label : labels) --not_held[label];
    }
  }
  SplitIndices split;
  for (int64_t index = 0; index < dataset.size(); ++index)
    (sides[index] == Side::held_out ? split.held_out : split.train).push_back(index);
  return split;
}

const Dataset& unwrap_subsets(const Dataset& dataset, std::span<int64_t> indices) {
  const auto* subset = dynamic_cast<const Subset*>(&dataset);
  if (subset == nullptr) return dataset;
  for (int64_t& index : indices) index = subset->indices()[index];
  return unwrap_subsets(subset->dataset(), indices);
}

}  // namespace wick::data

namespace wick::detail {

std::vector<std::vector<int64_t>> split_indices(int64_t samples, std::span<const Scalar> lengths,
                                                uint64_t seed) {
  const std::vector<int64_t> order = data::shard_order(samples, {}, seed);
  std::vector<std::vector<int64_t>> parts;
  auto next = order.begin();
  for (const int64_t count : data::count_parts(samples, lengths)) {
    parts.emplace_back(next, next + count);
    next += count;
  }
  return parts;
}

}  // namespace wick::detail
