#include "wick/ops/cuda/conv_algorithm.h"

#include "wick/ops/cuda/conv_kernels.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cuda {
namespace {

Tensor with_channels(const Tensor& like, int64_t channels) {
  Shape shape = like.shape();
  shape[1] = channels;
  return allocate(shape, like.dtype(), like.device(), MemoryFormat::channels_last);
}

}  // namespace

Tensor ConvTensors::* result_of(ConvPass pass) {
  if (pass == ConvPass::forward) return &ConvTensors::y;
  return pass == ConvPass::input_gradient ? &ConvTensors::x : &ConvTensors::weight;
}

std::vector<ConvProblem> ConvAlgorithm::forms_of(const ConvProblem& problem) {
  std::vector<ConvProblem> forms{problem};
  ConvProblem form = problem;
  form.accumulate = false;
  if (problem.accumulate) forms.push_back(form);
  for (const int64_t channels : {4, 8}) {
    form.shape.in_channels = channels;
    if (problem.shape.groups == 1 && problem.shape.in_channels < channels) forms.push_back(form);
  }
  return forms;
}

ConvAlgorithm::ConvAlgorithm(const ConvProblem& problem, const ConvProblem& form, ConvPlan plan)
    : problem_(problem), form_(form), plan_(std::move(plan)) {}

ConvAlgorithm::Scratch ConvAlgorithm::allocate_scratch(const ConvTensors& tensors) const {
  // The allocator's pools keep this memory apart between streams and graphs.
  Scratch scratch{tensors, allocate({plan_.workspace_bytes()}, DType::uint8, tensors.x.device())};
  if (form_.shape != problem_.shape) {
    scratch.tensors.x = with_channels(tensors.x, form_.shape.in_channels);
    scratch.tensors.weight = with_channels(tensors.weight, form_.shape.in_channels);
  } else if (form_.accumulate != problem_.accumulate) {
    Tensor& result = scratch.tensors.*result_of(form_.pass);
    result = with_channels(result, result.size(1));
  }
  return scratch;
}

cudnnStatus_t ConvAlgorithm::run(const Cudnn& cudnn, const ConvTensors& tensors,
                                 const Scratch& scratch) const {
  const auto written = result_of(form_.pass);
  for (const auto operand : {&ConvTensors::x, &ConvTensors::weight}) {
    if (form_.shape != problem_.shape && operand != written)
      pad_channels(tensors.*operand, scratch.tensors.*operand);
  }
  const cudnnStatus_t status = plan_.run(cudnn, scratch.tensors, scratch.workspace);
  const Tensor& result = tensors.*written;
  if (status != CUDNN_STATUS_SUCCESS || is_same(result, scratch.tensors.*written)) return status;
  const Tensor part = view::slice(scratch.tensors.*written, 1, 0, result.size(1));
  if (problem_.accumulate) {
    CopyKernels::cuda().add(result, part, 1);
  } else {
    CopyKernels::cuda().copy(result, part);
  }
  return status;
}

}  // namespace wick::cuda
