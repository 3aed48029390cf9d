#include "wick/dist/data_parallel/replica_checks.h"

#include <algorithm>

#include "wick/autograd/node.h"
#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"
#include "wick/tensor/checksum.h"

namespace wick::dist {
namespace {

std::string_view likely_cause(const Tensor& parameter) {
  if (autograd::edge_of(parameter).node->outputs.front().bucket_view.reducer.expired())
    return "nothing averages its gradient; wrap the model in dist::DataParallel, or the optimiser in "
           "dist::DistributedOptimizer";
  return "every rank must start from the same weights, and change weights, rates and reduced gradients alike "
         "(a gradient that is set after backward() is not reduced)";
}

}  // namespace

void check_same_lines(std::string_view op, const World& world, const std::vector<std::string>& lines) {
  std::string mine;
  for (const std::string& line : lines) mine += line + '\n';
  const std::string first = broadcast_text(world, mine, 0);
  const int64_t odd_rank =
      reduce_over_ranks(world, {mine == first ? 0 : world.rank()}, ReduceOp::max).front();
  if (odd_rank == 0) return;

  const std::string odd = broadcast_text(world, mine, odd_rank);
  const std::string_view common(first.begin(), std::ranges::mismatch(first, odd).in1);
  const size_t start = common.rfind('\n') + 1;
  const auto line_of = [start](const std::string& text) {
    return start == text.size() ? "nothing more" : text.substr(start, text.find('\n', start) - start);
  };
  fail(op, "rank 0 has {}, but rank {} has {}: every rank must build the same model", line_of(first),
       odd_rank, line_of(odd));
}

std::string describe_tensor(const std::string& name, const Tensor& tensor) {
  return fmt::format("{} {} {} on {}", name, tensor.shape(), tensor.dtype(),
                     tensor.device().is_cpu() ? "the CPU" : "a GPU");
}

void check_same_tensors(std::string_view op, const World& world, const StateDict& tensors) {
  std::vector<std::string> lines;
  for (const auto& [name, tensor] : tensors) lines.push_back(describe_tensor(name, tensor));
  check_same_lines(op, world, lines);
}

void check_same_values(std::string_view op, const World& world, const StateDict& parameters) {
  check_same_tensors(op, world, parameters);
  // The largest of the negated sums is the smallest sum, so one collective gives both ends.
  std::vector<int64_t> sums;
  for (const auto& [name, parameter] : parameters) {
    const int64_t sum = checksum(parameter);
    sums.insert(sums.end(), {sum, -sum});
  }
  if (sums.empty()) return;
  sums = reduce_over_ranks(world, sums, ReduceOp::max);
  for (size_t i = 0; const auto& [name, parameter] : parameters) {
    if (sums[i] != -sums[i + 1]) fail(op, "{} differs between the ranks: {}", name, likely_cause(parameter));
    i += 2;
  }
}

}  // namespace wick::dist
