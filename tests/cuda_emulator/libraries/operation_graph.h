// A cuDNN graph of matrix products, pointwise operations, reductions and reshapes, run one operation at a
// time.
#pragma once

#include <cudnn.h>

#include <functional>

#include "tests/cuda_emulator/libraries/library_call.h"

namespace emulator {

struct GraphTensor {
  int64_t id = 0;
  View view;
  int64_t alignment = 0;
  bool is_virtual = false;
  bool is_by_value = false;
};

struct GraphOperation {
  cudnnBackendDescriptorType_t type;
  /// A cudnnPointwiseMode_t or a cudnnReduceTensorOp_t.
  int64_t mode = 0;
  std::vector<GraphTensor> inputs;
  GraphTensor result;
};

/// Each operation comes after those whose results it takes.
using OperationGraph = std::vector<GraphOperation>;

/// Checks the graph's memory, reads its numbers from the host, and queues its work.
void submit_graph(OperationGraph graph, LibraryCall& call,
                  const std::function<void*(int64_t id)>& address_of);

}  // namespace emulator
