// Graphs of several cuDNN operations, which it fuses if it knows their pattern.
#pragma once

#include <optional>
#include <vector>

#include "wick/ops/cuda/cudnn.h"

namespace wick::cuda {

/// What cuDNN's heuristic suggests for a finished graph, best first.
std::vector<Descriptor> engine_configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode);

/// Of every tensor of a graph, in bytes.
inline constexpr int64_t graph_alignment = 16;

struct GraphTensor {
  Descriptor descriptor;
  Shape shape;
};

class GraphPlan {
 public:
  explicit GraphPlan(Descriptor plan);

  /// `addresses` are of the graph's operands and then of its numbers, which lie on the host.
  [[nodiscard]] cudnnStatus_t run(const Cudnn& cudnn, Device device, std::span<void* const> addresses) const;

 private:
  Descriptor plan_;
  int64_t workspace_bytes_ = 0;
};

/// Tensors have four dimensions, and operations compute in float32. Each returns its last argument, which is
/// its result.
class GraphBuilder {
 public:
  /// A tensor in memory. Its address is the one at `position` when the plan runs.
  static GraphTensor operand(int64_t position, const Tensor& like);
  /// The same for a float that is passed by value.
  static GraphTensor number(int64_t position);
  /// A tensor that exists only within the kernel. It is row-major unless it is given strides.
  GraphTensor temporary(const Shape& shape, DType dtype = DType::float32, const Shape& strides = {});

  GraphTensor matmul(const GraphTensor& a, const GraphTensor& b, GraphTensor result);
  GraphTensor unary(cudnnPointwiseMode_t mode, const GraphTensor& x, GraphTensor result);
  GraphTensor binary(cudnnPointwiseMode_t mode, const GraphTensor& a, const GraphTensor& b,
                     GraphTensor result);
  /// Over the dimensions in which the result has a size of 1.
  GraphTensor reduce(cudnnReduceTensorOp_t reduction, const GraphTensor& x, GraphTensor result);
  /// The same memory under other sizes and strides.
  GraphTensor reshape(const GraphTensor& x, GraphTensor result);

  /// The heuristic's first choice that can be built, if there is one.
  std::optional<GraphPlan> plan(const Cudnn& cudnn) const;

 private:
  std::vector<Descriptor> operations_;
  /// The ids of temporaries lie beyond those of any operands.
  int64_t next_id_ = 1000;
};

}  // namespace wick::cuda
