// Every algorithm that timing could pick for a convolution, against the CPU, on any GPU.
#include <fmt/format.h>

#include "tests/cuda/gpu_test.h"
#include "wick/ops/cuda/conv_search.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

using ConvForms = GpuTest;

/// TF32 and bfloat16 hold the values exactly.
Tensor images(const Shape& shape) {
  return randn(shape).to(DType::bfloat16).to(DType::float32).contiguous(MemoryFormat::channels_last);
}

void expect_all_to_agree(const cuda::ConvProblem& problem, const cuda::ConvTensors& given,
                         const Tensor& result) {
  const auto written = cuda::result_of(problem.pass);
  const Tensor expected = problem.accumulate ? result + given.*written : result;
  for (const cuda::ConvProblem& form : cuda::ConvAlgorithm::forms_of(problem)) {
    const cuda::Cudnn cudnn("test", gpu);
    int ran = 0;
    for (const cuda::ConvPlan& plan : cuda::ConvPlan::candidates(cudnn, form, cuda::plans_to_time)) {
      SCOPED_TRACE(fmt::format("{}, pass {}, {} channels, adding {} of {}, plan {}", to_string(form.dtype),
                               static_cast<int>(form.pass), form.shape.in_channels, form.accumulate,
                               problem.accumulate, plan.position()));
      const auto there = [&](const Tensor& tensor) { return tensor.to(problem.dtype).to(gpu); };
      const cuda::ConvTensors tensors{there(given.x), there(given.weight), there(given.y)};
      const cuda::ConvAlgorithm algorithm(problem, form, plan);
      // The search passes over a plan that fails to run.
      if (algorithm.run(cudnn, tensors, algorithm.allocate_scratch(tensors)) != CUDNN_STATUS_SUCCESS)
        continue;
      expect_close(tensors.*written, expected);
      ++ran;
    }
    EXPECT_GT(ran, 0);
  }
}

TEST_F(ConvForms, AllGiveTheCpusResults) {
  const Window window{.in = 10, .out = 10, .kernel = 3, .stride = 1, .padding = 1, .dilation = 1};
  for (const int64_t channels : {3, 32}) {
    const cuda::ConvTensors given{images({2, channels, 10, 10}), images({32, channels, 3, 3}),
                                  images({2, 32, 10, 10})};
    const Tensor x = given.x.detach().requires_grad_();
    const Tensor weight = given.weight.detach().requires_grad_();
    const Tensor y = conv2d(x, weight, {}, {.padding = 1});
    y.backward(given.y);
    for (const auto& [dtype, tf32] :
         {std::pair(DType::float32, false), {DType::float32, true}, {DType::bfloat16, false}}) {
      const auto check = [&, dtype = dtype, tf32 = tf32](ConvPass pass, bool adds, const Tensor& result) {
        expect_all_to_agree({pass, {2, channels, 32, 1, window, window}, dtype, 32, adds, tf32, false}, given,
                            result);
      };
      check(ConvPass::forward, false, y.detach());
      for (const bool adds : {false, true}) {
        check(ConvPass::input_gradient, adds, x.grad());
        check(ConvPass::weight_gradient, adds, weight.grad());
      }
    }
  }
}

// Large enough to be timed, and run on two branches of a graph.
TEST_F(ConvForms, TheFastestGiveTheCpusGradientsInAGraph) {
  cuda::settings() = {.conv_tf32 = false};
  const Tensor x = images({2, 3, 36, 36}).requires_grad_();
  const Tensor weight = images({64, 3, 3, 3}).requires_grad_();
  const Tensor x_there = x.detach().to(gpu).requires_grad_();
  const Tensor weight_there = weight.detach().to(gpu).requires_grad_();
  int graphs = 0;
  const auto step = [&](const Tensor& input, const Tensor& filters, const Tensor& scale) {
    graphs += cuda::is_recording_graph() ? 1 : 0;
    for (const Tensor& leaf : {input, filters}) leaf.set_grad({});
    const Tensor y = conv2d(input, filters, {}, {.padding = 1});
    y.backward(y.detach() * scale);
    return cat({flatten(input.grad()), flatten(filters.grad()) / 64}, 0);
  };
  auto captured = capture(step);
  for (int call = 1; call <= 3; ++call) {
    const Tensor scale = full({}, 1.0 * call);
    expect_close(captured(x_there, weight_there, scale.to(gpu)), step(x, weight, scale));
  }
  EXPECT_EQ(graphs, 2);
}

TEST_F(ConvForms, ABranchIsJoinedEvenIfTheOtherFails) {
  bool fails = false;
  auto step = capture([&](const Tensor& x) {
    Tensor y = x.clone();
    const auto first = [&] { y.add_(1).mul_(2).add_(1); };
    const auto second = [&] {
      if (fails) throw Error("second: it fails");
    };
    if (!cuda::is_recording_graph()) return y;
    if (fails) {
      expect_error([&] { cuda::queue_side_by_side(gpu, first, second); }, "it fails");
    } else {
      cuda::queue_side_by_side(gpu, first, second);
    }
    return y * 10;
  });
  const Tensor x = ones({}, {.device = gpu});
  step(x);
  for (int call = 0; call < 8; ++call) {
    fails = call % 2 == 1;
    EXPECT_EQ(step(x).item(), 50) << call;
  }
}

}  // namespace
}  // namespace wick::test
