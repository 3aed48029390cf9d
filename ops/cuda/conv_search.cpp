#include "wick/ops/cuda/conv_search.h"

#include "wick/ops/cuda/conv_kernels.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/error.h"

namespace wick::cuda {
namespace {

constexpr int timed_runs = 3;

/// A GPU does fewer multiplications than these in less time than it takes to start a kernel.
bool is_worth_timing(const ConvShape& shape) {
  const auto& [batch, channels, filters, groups, rows, columns] = shape;
  const int64_t terms = channels / groups * rows.kernel * columns.kernel;
  return batch * filters * rows.out * columns.out >= (int64_t{1} << 22) / terms;
}

/// Of a few runs; nothing if the algorithm's memory does not fit or it fails to run.
std::optional<double> time_of(const Cudnn& cudnn, const ConvAlgorithm& algorithm,
                              const ConvTensors& tensors) {
  const Stream stream = Stream::current(tensors.x.device());
  ConvAlgorithm::Scratch scratch;
  try {
    scratch = algorithm.allocate_scratch(tensors);
  } catch (const OutOfMemoryError&) {
    return std::nullopt;
  }
  // The first run loads the kernel.
  if (algorithm.run(cudnn, tensors, scratch) != CUDNN_STATUS_SUCCESS) return std::nullopt;
  // In a graph the host's time for a call does not count, so it must not decide here.
  delay_stream(stream.device());
  const Event start(stream);
  for (int run = 0; run < timed_runs; ++run) {
    if (algorithm.run(cudnn, tensors, scratch) != CUDNN_STATUS_SUCCESS) return std::nullopt;
  }
  return start.elapsed_time(Event(stream));
}

std::optional<ConvAlgorithm> fastest(const Cudnn& cudnn, const ConvProblem& problem, ConvTensors tensors,
                                     const PlanCache& cache) {
  // Trials must not add to the real sum.
  Tensor& result = tensors.*result_of(problem.pass);
  if (problem.accumulate) result = zeros_like(result);

  const std::vector<ConvProblem> forms = ConvAlgorithm::forms_of(problem);
  std::optional<ConvAlgorithm> best;
  PlanChoice choice;
  double best_time = 0;
  for (size_t form = 0; form < forms.size(); ++form) {
    for (const ConvPlan& plan : ConvPlan::candidates(cudnn, forms[form], plans_to_time)) {
      const ConvAlgorithm algorithm(problem, forms[form], plan);
      const std::optional<double> time = time_of(cudnn, algorithm, tensors);
      if (!time || (best && *time >= best_time)) continue;
      best = algorithm;
      best_time = *time;
      choice = {form, plan.position()};
    }
  }
  if (best) cache.add(problem, choice);
  return best;
}

std::optional<ConvAlgorithm> recall(const Cudnn& cudnn, const ConvProblem& problem, const PlanCache& cache) {
  const std::vector<ConvProblem> forms = ConvAlgorithm::forms_of(problem);
  const std::optional<PlanChoice> choice = cache.find(problem);
  if (!choice || choice->form >= forms.size()) return std::nullopt;
  const std::vector<ConvPlan> plans = ConvPlan::candidates(cudnn, forms[choice->form], 1, choice->position);
  if (plans.empty() || plans.front().position() != choice->position) return std::nullopt;
  return ConvAlgorithm(problem, forms[choice->form], plans.front());
}

}  // namespace

ConvAlgorithm choose_algorithm(const Cudnn& cudnn, const ConvProblem& problem, const ConvTensors& tensors,
                               const PlanCache& cache) {
  if (!problem.deterministic && is_worth_timing(problem.shape)) {
    std::optional<ConvAlgorithm> found = recall(cudnn, problem, cache);
    if (!found && capturing_graph() == 0) found = fastest(cudnn, problem, tensors, cache);
    if (found) return *std::move(found);
  }
  return {problem, problem, ConvPlan::first_choice(cudnn, problem)};
}

}  // namespace wick::cuda
