// A forward pass for any size of batch, worked out from its traces at three.
#pragma once

#include "wick/graph/onnx/tracer.h"

namespace wick::graph::onnx {

/// The graph has -1 for each size that follows the batch. A constant with such a size is the same all along
/// that dimension, and is held with a size of 1 there.
struct Program : Trace {
  /// The graphs as they were traced, with the same positions. The first two are at batches of 1 and 2.
  std::vector<Graph> by_batch;
};

/// It refuses traces that differ in more than their sizes.
Program merge(const std::vector<Trace>& traces);

/// Makes one convolution of each that only feeds a batch norm, and of that batch norm.
void fold_batch_norms(Program& program);

}  // namespace wick::graph::onnx
