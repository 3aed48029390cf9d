#include "wick/dist/data_parallel/drift.h"

#include <zlib.h>

#include "wick/autograd/node.h"
#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/tensor/check.h"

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

int64_t checksum(const Tensor& tensor) {
  if (tensor.numel() == 0) return 0;
  const Tensor dense = tensor.detach().to(Device::cpu()).contiguous();
  return static_cast<int64_t>(
      crc32_z(0, static_cast<const Bytef*>(dense.data_ptr()), dense.numel() * element_size(dense.dtype())));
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
  sums = max_over_ranks(world, sums);
  for (size_t i = 0; const auto& [name, parameter] : parameters) {
    if (sums[i] != -sums[i + 1]) fail(op, "{} differs between the ranks: {}", name, likely_cause(parameter));
    i += 2;
  }
}

}  // namespace wick::dist
