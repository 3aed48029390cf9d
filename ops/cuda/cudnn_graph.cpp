#include "wick/ops/cuda/cudnn_graph.h"

#include <algorithm>

#include "wick/tensor/layout.h"

namespace wick::cuda {
namespace {

int64_t id_at(int64_t position) { return position + 1; }

/// It is not yet finalised.
Descriptor describe(int64_t id, const Shape& shape, const Shape& strides, DType dtype) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, graph_alignment);
}

/// It is not yet finalised.
Descriptor pointwise(cudnnPointwiseMode_t mode, const GraphTensor& x, const GraphTensor& result) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
           Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
               .finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x.descriptor)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor);
}

}  // namespace

std::vector<Descriptor> engine_configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  const cudnnStatus_t status = heuristic.try_finalize();
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
  check(status, "cuDNN's heuristic");
  const auto read = [&](std::span<cudnnBackendDescriptor_t> into) {
    return heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, into);
  };
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles(read({}));
  for (cudnnBackendDescriptor_t& handle : handles) {
    configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).depend_on(heuristic);
    handle = configurations.back().get();
  }
  if (!handles.empty())
    configurations.erase(configurations.begin() + std::min(read(handles), std::ssize(handles)),
                         configurations.end());
  return configurations;
}

GraphPlan::GraphPlan(Descriptor plan) : plan_(std::move(plan)) {
  plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&workspace_bytes_, 1));
}

cudnnStatus_t GraphPlan::run(const Cudnn& cudnn, Device device, std::span<void* const> addresses) const {
  const Tensor workspace = allocate({workspace_bytes_}, DType::uint8, device);
  std::vector<int64_t> ids;
  for (int64_t position = 0; position < std::ssize(addresses); ++position) ids.push_back(id_at(position));
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_array<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
      .set_array<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, borrow_address(workspace))
      .finalize();
  return cudnnBackendExecute(cudnn.handle(), plan_.get(), pack.get());
}

GraphTensor GraphBuilder::operand(int64_t position, const Tensor& like) {
  return {describe(id_at(position), like.shape(), like.strides(), like.dtype()).finalize(), like.shape()};
}

GraphTensor GraphBuilder::number(int64_t position) {
  const Shape ones{1, 1, 1, 1};
  return {describe(id_at(position), ones, ones, DType::float32)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          ones};
}

GraphTensor GraphBuilder::temporary(const Shape& shape, DType dtype, const Shape& strides) {
  return {describe(next_id_++, shape, strides.empty() ? dense_strides(shape, {0, 1, 2, 3}) : strides, dtype)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          shape};
}

GraphTensor GraphBuilder::matmul(const GraphTensor& a, const GraphTensor& b, GraphTensor result) {
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                                 Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                     .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                     .finalize())
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
                            .finalize());
  return result;
}

GraphTensor GraphBuilder::unary(cudnnPointwiseMode_t mode, const GraphTensor& x, GraphTensor result) {
  operations_.push_back(pointwise(mode, x, result).finalize());
  return result;
}

GraphTensor GraphBuilder::binary(cudnnPointwiseMode_t mode, const GraphTensor& a, const GraphTensor& b,
                                 GraphTensor result) {
  operations_.push_back(
      pointwise(mode, a, result).set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b.descriptor).finalize());
  return result;
}

GraphTensor GraphBuilder::reduce(cudnnReduceTensorOp_t reduction, const GraphTensor& x, GraphTensor result) {
  operations_.push_back(
      Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
               Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                   .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, reduction)
                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                   .finalize())
          .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
          .finalize());
  return result;
}

GraphTensor GraphBuilder::reshape(const GraphTensor& x, GraphTensor result) {
  operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
                            .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor)
                            .finalize());
  return result;
}

std::optional<GraphPlan> GraphBuilder::plan(const Cudnn& cudnn) const {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& operation : operations_) {
    graph.depend_on(operation);
    handles.push_back(operation.get());
  }
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle())
      .set_array<cudnnBackendDescriptor_t>(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                           handles);
  if (graph.try_finalize() != CUDNN_STATUS_SUCCESS) return std::nullopt;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : engine_configurations(graph, mode)) {
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (plan.try_finalize() == CUDNN_STATUS_SUCCESS) return GraphPlan(plan);
    }
  }
  return std::nullopt;
}

}  // namespace wick::cuda
