#include "tests/support/check.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "tests/support/expect.h"
#include "tests/support/fixture.h"
#include "wick/autograd/gradcheck.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::test {
namespace {

// As in cases.py.
constexpr uint32_t projection_seed = 200;

/// On the CPU. A floating input, and a float64 result, stand for the target's precision.
struct Case {
  std::vector<Tensor> inputs;
  Tensor output;
  Tensor upstream;
  /// Undefined for an input that gets none.
  std::vector<Tensor> gradients;
  std::vector<size_t> differentiable;
  bool large = false;
  bool kinked = false;
};

void require(std::string_view what, const std::string& problem) {
  if (!problem.empty()) throw std::runtime_error(fmt::format("{}: {}", what, problem));
}

Shape as_shape(const Tensor& sizes) { return Shape(sizes.to_vector<int64_t>()); }

void require_projections(std::string_view what, const Tensor& actual, const Tensor& projections) {
  if (!actual.defined()) require(what, "it is undefined");
  const std::vector<double> values = actual.detach().to_vector<double>();
  const double norm = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  // An infinite norm would make the tolerance infinite too.
  if (!std::isfinite(norm)) require(what, "it is not finite");
  uint32_t seed = projection_seed;
  for (const double expected : projections.to_vector<double>()) {
    const Tensor direction = pattern(actual.shape(), seed++);
    const double got = std::inner_product(values.begin(), values.end(), direction.data<double>(), 0.0);
    if (std::abs(got - expected) <= tolerance(DType::float64) * norm) continue;
    require(what, fmt::format("a projection of it in float64 is {}, but should be {}", got, expected));
  }
}

/// Only projections of a large case's results are stored. Once our float64 results match those to 12 digits,
/// they stand in for PyTorch's, so that every precision is still compared element by element.
void restore_results(Case& c, const Shape& output_shape, const Function& function) {
  std::vector<Tensor> inputs;
  for (const Tensor& input : c.inputs) inputs.push_back(Target{Device::cpu(), DType::float64}.place(input));
  for (const size_t i : c.differentiable) inputs[i].requires_grad_();
  const Tensor output = function(inputs);
  if (output.shape() != output_shape) {
    require("result", fmt::format("its shape is {}, but should be {}", output.shape(), output_shape));
  }
  require_projections("result", output, c.output);
  c.output = output.detach();
  if (!c.differentiable.empty()) output.backward(c.upstream);
  for (const size_t i : c.differentiable) {
    require_projections(fmt::format("gradient {}", i), inputs[i].grad(), c.gradients[i]);
    c.gradients[i] = inputs[i].grad();
  }
}

Case read_case(const std::string& name, const Function& function) {
  const StateDict parts = fixture(name);
  Case c;
  c.large = parts.contains("out.shape");
  c.kinked = parts.contains("kinked");
  for (uint32_t i = 0;; ++i) {
    const std::string input = fmt::format("in{}", i);
    const std::string gradient = fmt::format("grad{}", i);
    if (!parts.contains(input) && !parts.contains(input + ".shape")) break;
    c.inputs.push_back(parts.contains(input) ? parts.at(input)
                                             : pattern(as_shape(parts.at(input + ".shape")), i));
    c.gradients.push_back(parts.contains(gradient) ? parts.at(gradient) : Tensor());
    if (parts.contains(gradient)) c.differentiable.push_back(i);
  }
  c.output = parts.at("out");
  const Shape output_shape = c.large ? as_shape(parts.at("out.shape")) : c.output.shape();
  c.upstream = pattern(output_shape, upstream_seed);
  if (c.large) restore_results(c, output_shape, function);
  return c;
}

class Checker {
 public:
  Checker(const std::string& name, const Function& function, const Target& target)
      : case_(read_case(name, function)), function_(function), target_(target) {}

  void run() const {
    for (const Layout layout : layouts) {
      const int index = static_cast<int>(layout);
      const Threads threads(case_.large ? index + 1 : get_num_threads());
      stage(fmt::format("layout {}, {} threads", index, get_num_threads()),
            [&] { check_twice({layout}, layout); });
    }
    using enum Layout;
    stage("mixed layouts", [&] { check_twice({channels_last, scattered, row_major}, row_major); });
    if (!case_.large)
      stage("mixed alignments", [&] { check_twice({channels_last, misaligned}, misaligned); });
    if (case_.differentiable.empty()) return;
    stage("under NoGrad", [&] { check_without_graph(); });
    if (case_.large) return;
    stage("one gradient alone", [&] { check_each_gradient_alone(); });
    stage("broadcast upstream gradient", [&] { check_broadcast_upstream(); });
    if (target_.dtype == DType::float64 && !case_.kinked) {
      autograd::gradcheck(function_, leaves(case_.differentiable));
    }
  }

 private:
  static void stage(const std::string& name, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      require(name, error.what());
    }
  }

  /// The inputs take the layouts of `mix` in turn.
  std::vector<Tensor> leaves(const std::vector<size_t>& differentiable,
                             const std::vector<Layout>& mix = {Layout::row_major}) const {
    std::vector<Tensor> inputs;
    for (const Tensor& input : case_.inputs) {
      inputs.push_back(laid_out(target_.place(input), mix[inputs.size() % mix.size()]));
    }
    for (const size_t i : differentiable) inputs[i].requires_grad_();
    return inputs;
  }

  void compare(std::string_view what, const Tensor& actual, const Tensor& expected) const {
    if (!actual.defined()) require(what, "it is undefined");
    const DType dtype = expected.dtype() == DType::float64 ? target_.dtype : expected.dtype();
    if (actual.dtype() != dtype || actual.device() != target_.device) {
      require(what, fmt::format("it is {} on {}, but should be {} on {}", actual.dtype(), actual.device(),
                                dtype, target_.device));
    }
    require(what, difference(actual, expected, target_.tolerance(dtype)));
  }

  void check_twice(const std::vector<Layout>& mix, Layout upstream_layout) const {
    const std::vector<Tensor> inputs = leaves(case_.differentiable, mix);
    const Tensor upstream = laid_out(target_.place(case_.upstream), upstream_layout);
    for (const int pass : {1, 2}) {
      const Tensor output = function_(inputs);
      compare("result", output, case_.output);
      if (!case_.differentiable.empty()) output.backward(upstream);
      for (const size_t i : case_.differentiable) {
        compare(fmt::format("gradient {} after pass {}", i, pass), inputs[i].grad(),
                case_.gradients[i].clone().mul_(pass));
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      require(fmt::format("input {} changed", i), difference(inputs[i], case_.inputs[i], 0));
    }
    require("the upstream gradient changed", difference(upstream, case_.upstream, 0));
  }

  void check_without_graph() const {
    const std::vector<Tensor> inputs = leaves(case_.differentiable);
    const NoGrad no_grad;
    compare("result", function_(inputs), case_.output);
  }

  void check_each_gradient_alone() const {
    for (const size_t i : case_.differentiable) {
      const std::vector<Tensor> inputs = leaves({i});
      function_(inputs).backward(target_.place(case_.upstream));
      compare(fmt::format("gradient {}", i), inputs[i].grad(), case_.gradients[i]);
    }
  }

  /// sum() sends back one number with strides of zero, which must act as its dense copy does.
  void check_broadcast_upstream() const {
    const Tensor broadcast = view::expand(ones({}, target_.options()), case_.upstream.shape());
    const std::vector<Tensor> inputs = leaves(case_.differentiable);
    const std::vector<Tensor> twins = leaves(case_.differentiable);
    function_(inputs).backward(broadcast);
    function_(twins).backward(target_.place(broadcast));
    for (const size_t i : case_.differentiable) {
      compare(fmt::format("gradient {}", i), inputs[i].grad(), twins[i].grad());
    }
  }

  Case case_;
  const Function& function_;
  Target target_;
};

}  // namespace

Tensor laid_out(const Tensor& tensor, Layout layout) {
  const bool permuted = layout != Layout::row_major && tensor.dim() > 2;
  const Tensor dense = allocate(tensor.shape(), tensor.dtype(), tensor.device(),
                                permuted ? MemoryFormat::channels_last : MemoryFormat::contiguous);
  if (layout == Layout::row_major || layout == Layout::channels_last) return dense.copy_(tensor.detach());
  Shape strides = dense.strides();
  int64_t span = tensor.numel() + 1;
  if (layout == Layout::scattered) {
    span = 2;
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
      strides[dim] = span;
      span = span * tensor.size(dim) + 1;
    }
  }
  const Scalar rubbish =
      is_floating(tensor.dtype()) ? Scalar(NAN) : Scalar(tensor.dtype() == DType::boolean ? 1 : 77);
  const Tensor memory = full({span + 1}, rubbish, {.dtype = tensor.dtype(), .device = tensor.device()});
  return view::strided(memory, tensor.shape(), strides, 1).copy_(tensor.detach());
}

std::string disagreement(const std::string& name, const Function& function, const Target& target) {
  std::string problems;
  for (const std::string& each : cases_under(name)) {
    try {
      Checker(each, function, target).run();
    } catch (const std::exception& error) {
      problems += fmt::format("{}: {}\n", each, error.what());
    }
  }
  return problems;
}

}  // namespace wick::test
