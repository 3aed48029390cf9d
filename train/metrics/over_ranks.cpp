#include "wick/train/metrics/over_ranks.h"

#include <algorithm>
#include <cmath>

#include "wick/dist/host_collectives.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"

namespace wick::training {
namespace {

void keep_most_confident(std::vector<Mistake>& mistakes, int64_t count) {
  std::ranges::sort(mistakes, {}, [](const Mistake& mistake) {
    return std::pair(std::isnan(mistake.probability) ? 0 : -mistake.probability, mistake.index);
  });
  mistakes.resize(std::min<int64_t>(count, std::ssize(mistakes)));
}

}  // namespace

Tensor cat_over_ranks(const dist::World& world, const Tensor& rows) {
  if (world.size() == 1) return rows;
  const std::vector<int64_t> counts =
      dist::gather_from_ranks(world, full({}, rows.size(0))).to_vector<int64_t>();
  const Tensor padding = zeros({std::ranges::max(counts) - rows.size(0), rows.size(1)}, {rows.dtype()});
  std::vector<Tensor> parts = dist::gather_from_ranks(world, cat({rows, padding})).unbind();
  for (size_t rank = 0; rank < parts.size(); ++rank) parts[rank] = parts[rank].slice(0, 0, counts[rank]);
  return cat(parts);
}

std::vector<Mistake> most_confident(const dist::World& world, std::vector<Mistake> own, int64_t count) {
  constexpr int64_t fields = 4;
  keep_most_confident(own, count);
  std::vector<double> numbers;
  for (const auto& [index, label, prediction, probability] : own) {
    for (const int64_t whole : {index * world.size() + world.rank(), label, prediction})
      numbers.push_back(static_cast<double>(whole));
    numbers.push_back(probability);
  }
  numbers = cat_over_ranks(world, tensor(numbers).reshape({std::ssize(own), fields})).to_vector<double>();

  std::vector<Mistake> all;
  for (auto row = numbers.begin(); row != numbers.end(); row += fields)
    all.push_back({std::llround(row[0]), std::llround(row[1]), std::llround(row[2]), row[3]});
  keep_most_confident(all, count);
  return all;
}

}  // namespace wick::training
