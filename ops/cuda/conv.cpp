// Convolution on a GPU: cuDNN's plans, chosen once for each problem.
#include <algorithm>
#include <map>

#include "wick/ops/cuda/conv_search.h"
#include "wick/ops/cuda/epilogue.h"
#include "wick/tensor/check.h"

namespace wick {
namespace cuda {
namespace {

/// The most that PyTorch tells cuDNN of, so that Wick is offered the same engines.
constexpr int64_t useful_alignment = 32;

struct Choices {
  std::optional<PlanCache> of_earlier_runs;
  std::map<ConvProblem, ConvAlgorithm> algorithms;
};

/// If memory has run short, `algorithm` becomes the most frugal one.
cudnnStatus_t run(const Cudnn& cudnn, const ConvProblem& problem, ConvAlgorithm& algorithm,
                  const ConvTensors& tensors) {
  ConvAlgorithm::Scratch scratch;
  try {
    scratch = algorithm.allocate_scratch(tensors);
  } catch (const OutOfMemoryError&) {
    const std::vector<ConvPlan> plans = ConvPlan::candidates(cudnn, problem, SIZE_MAX);
    if (plans.empty()) throw;
    algorithm = {problem, problem, std::ranges::min(plans, {}, &ConvPlan::workspace_bytes)};
    scratch = algorithm.allocate_scratch(tensors);
  }
  return algorithm.run(cudnn, tensors, scratch);
}

/// An engine may accept a problem and then fail to run it. The first of the others that does takes its place.
void run_or_replace(const Cudnn& cudnn, const ConvProblem& problem, ConvAlgorithm& algorithm,
                    const ConvTensors& tensors) {
  cudnnStatus_t status = run(cudnn, problem, algorithm, tensors);
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string reason = explain(status);
  // After any failure but a refusal, part of the result may have been added to the sum already.
  for (int64_t next = 0;
       !problem.accumulate || CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;) {
    const std::vector<ConvPlan> plans = ConvPlan::candidates(cudnn, problem, 1, next);
    if (plans.empty()) break;
    next = plans.front().position() + 1;
    ConvAlgorithm other(problem, problem, plans.front());
    status = run(cudnn, problem, other, tensors);
    if (status != CUDNN_STATUS_SUCCESS) continue;
    algorithm = other;
    return;
  }
  fail("conv2d", "cuDNN reports {}", reason);
}

void convolve(const char* name, ConvPass pass, const ConvShape& shape, const ConvTensors& tensors,
              bool accumulate) {
  const Device device = tensors.x.device();
  const DType dtype = tensors.x.dtype();
  int64_t alignment = useful_alignment;
  for (const Tensor* tensor : {&tensors.x, &tensors.weight, &tensors.y})
    alignment = alignment_of(*tensor, alignment);
  const ConvProblem problem{pass,
                            shape,
                            dtype,
                            alignment,
                            accumulate,
                            dtype == DType::float32 && settings().conv_tf32,
                            settings().deterministic};

  const Cudnn cudnn(name, device);
  const PerDevice<Choices> choices("plan", device);
  auto& [cache, chosen] = *choices;
  if (!cache) cache.emplace(device);
  auto found = chosen.find(problem);
  if (found == chosen.end())
    found = chosen.emplace(problem, choose_algorithm(cudnn, problem, tensors, *cache)).first;
  run_or_replace(cudnn, problem, found->second, tensors);
}

struct CudaConv final : ConvKernels {
  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Epilogue& epilogue,
               const Tensor& y) const override {
    // As in PyTorch, a bfloat16 sum is rounded before its bias is added. cuDNN may do so even when it adds.
    convolve("conv2d", ConvPass::forward, shape, {x, weight, epilogue.input_for(y)}, false);
    apply_epilogue(epilogue.input_for(y), epilogue, y);
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    convolve("conv2d_input_gradient", ConvPass::input_gradient, shape, {out.tensor, weight, grad},
             out.accumulate);
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    convolve("conv2d_weight_gradient", ConvPass::weight_gradient, shape, {x, out.tensor, grad},
             out.accumulate);
  }
};

}  // namespace
}  // namespace cuda

const ConvKernels& ConvKernels::cuda() { return instance<cuda::CudaConv>; }

}  // namespace wick
