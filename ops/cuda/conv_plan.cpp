#include "wick/ops/cuda/conv_plan.h"

#include <algorithm>
#include <array>

#include "wick/ops/cuda/cudnn_graph.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"

namespace wick::cuda {
namespace {

/// The ids of ConvTensors' members, in their order.
constexpr std::array<int64_t, 3> tensor_ids{'x', 'w', 'y'};

/// Engines with these notes lose digits that a plain sum of products keeps. Transforms also spread one NaN
/// over a whole tile.
constexpr std::array imprecise_notes{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                                     CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                                     CUDNN_NUMERICAL_NOTE_FFT,
                                     CUDNN_NUMERICAL_NOTE_WINOGRAD,
                                     CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
                                     CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                                     CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};

/// Each pass has attributes of its own for the same six things.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
  cudnnBackendAttributeName_t convolution;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
};

OperationNames names_for(ConvPass pass) {
  if (pass == ConvPass::forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == ConvPass::input_gradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

/// cuDNN works out the groups from the filters' channels.
std::array<Shape, 3> tensor_shapes(const ConvShape& shape) {
  const auto& [batch, channels, filters, groups, rows, columns] = shape;
  return {Shape{batch, channels, rows.in, columns.in},
          Shape{filters, channels / groups, rows.kernel, columns.kernel},
          Shape{batch, filters, rows.out, columns.out}};
}

/// The strides are the canonical ones, also for sizes of 1, or cuDNN would not see the tensor as
/// channels-last.
Descriptor describe_tensor(const ConvProblem& problem, const Shape& shape, int64_t id) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(problem.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, dense_strides(shape, dim_order(MemoryFormat::channels_last, 4)))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, problem.alignment)
      .finalize();
}

Descriptor describe_window(const Window& rows, const Window& columns) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {rows.padding, columns.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {rows.padding, columns.padding})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {rows.dilation, columns.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {rows.stride, columns.stride})
      .finalize();
}

Descriptor describe_graph(const Cudnn& cudnn, const ConvProblem& problem) {
  const OperationNames names = names_for(problem.pass);
  const std::array<Shape, 3> shapes = tensor_shapes(problem.shape);
  Descriptor operation(names.type);
  for (size_t i = 0; i < shapes.size(); ++i)
    operation.set(names.tensors[i], describe_tensor(problem, shapes[i], tensor_ids[i]));
  operation.set(names.convolution, describe_window(problem.shape.rows, problem.shape.columns))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, problem.accumulate ? 1.0F : 0.0F)
      .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle())
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .finalize();
}

bool has_allowed_numerics(const Descriptor& configuration, const ConvProblem& problem) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(&handle, 1));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes)));
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    // For float32, tensor cores mean TF32.
    return std::ranges::count(imprecise_notes, note) > 0 ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && problem.deterministic) ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem.dtype == DType::float32 &&
            !problem.allow_tf32);
  });
}

}  // namespace

std::vector<ConvPlan> ConvPlan::candidates(const Cudnn& cudnn, const ConvProblem& problem, size_t most,
                                           int64_t first, std::string* refusal) {
  const Descriptor graph = describe_graph(cudnn, problem);
  std::vector<ConvPlan> plans;
  int64_t position = -1;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : engine_configurations(graph, mode)) {
      if (++position < first || !has_allowed_numerics(configuration, problem)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn.handle())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      // The heuristic also names engines that turn the problem down on a closer look.
      const cudnnStatus_t status = plan.try_finalize();
      if (status != CUDNN_STATUS_SUCCESS && refusal != nullptr) *refusal = explain(status);
      if (status != CUDNN_STATUS_SUCCESS) continue;
      plans.push_back(ConvPlan(plan, position));
      if (plans.size() == most) return plans;
    }
    if (!plans.empty()) break;
  }
  return plans;
}

ConvPlan ConvPlan::first_choice(const Cudnn& cudnn, const ConvProblem& problem) {
  std::string refusal = "no engine was offered";
  const std::vector<ConvPlan> plans = candidates(cudnn, problem, 1, 0, &refusal);
  if (!plans.empty()) return plans.front();
  const std::array<Shape, 3> shapes = tensor_shapes(problem.shape);
  fail("conv2d", "cuDNN has no{} plan for {} input {} and weight {}: {}",
       problem.deterministic ? " deterministic" : "", problem.dtype, shapes[0], shapes[1], refusal);
}

ConvPlan::ConvPlan(Descriptor plan, int64_t position) : plan_(std::move(plan)), position_(position) {
  plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&workspace_bytes_, 1));
}

cudnnStatus_t ConvPlan::run(const Cudnn& cudnn, const ConvTensors& tensors, const Tensor& workspace) const {
  const std::array<void*, 3> pointers{borrow_address(tensors.x), borrow_address(tensors.weight),
                                      borrow_address(tensors.y)};
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_array<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, tensor_ids)
      .set_array<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, borrow_address(workspace))
      .finalize();
  return cudnnBackendExecute(cudnn.handle(), plan_.get(), pack.get());
}

}  // namespace wick::cuda
