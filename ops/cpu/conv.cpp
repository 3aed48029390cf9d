// Convolution on the CPU: the choice of algorithm.
#include <cstdlib>

#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/widened.h"
#include "wick/ops/cpu/winograd.h"
#include "wick/tensor/check.h"

namespace wick {
namespace cpu {
namespace {

bool winograd_is_wanted() {
  const char* setting = std::getenv("WICK_CPU_WINOGRAD");
  const std::string_view text = setting == nullptr ? "" : setting;
  if (!text.empty() && text != "0" && text != "1")
    fail("WICK_CPU_WINOGRAD", "got \"{}\", but expects 0 or 1", text);
  return text != "0";
}

/// The products along one axis that are not with padding.
int64_t products(const Window& window) {
  int64_t count = 0;
  for (int64_t position = 0; position < window.out; ++position) {
    const Span taps = window.taps_inside(position);
    count += std::max<int64_t>(taps.end - taps.begin, 0);
  }
  return count;
}

/// Its products run at about two thirds of the direct ones' rate, transforms included, and transforming the
/// filters costs as much as a few more tiles. Where the CPU multiplies bfloat16, only the direct ones gain.
bool winograd_is_ahead(const ConvShape& shape, ConvPass pass, DType dtype) {
  // Narrow layers come early, where a flat background gives exact zeros and ties. Winograd's rounding would
  // decide those otherwise than PyTorch does.
  if (pass == ConvPass::forward && shape.in_channels < 64) return false;
  const bool gives_inputs = pass == ConvPass::input_gradient;
  const winograd::Tiling tiling(shape.batch, gives_inputs ? shape.rows.in : shape.rows.out,
                                gives_inputs ? shape.columns.in : shape.columns.out);
  const int64_t cost = (tiling.count + 8) * winograd::positions * (words_for(dtype) == Words::floats ? 3 : 5);
  return cost < 2 * shape.batch * products(shape.rows) * products(shape.columns);
}

/// For channels that fill no panel, its weight gradient sums over one image at a time.
bool direct_is_ahead(const ConvShape& shape, ConvPass pass) {
  return pass != ConvPass::weight_gradient || panel_width(shape.in_channels) > 0 ||
         shape.rows.out * shape.columns.out >= 49;
}

}  // namespace

const ConvAlgorithm& ConvAlgorithm::choose(const ConvShape& shape, ConvPass pass, DType dtype) {
  static const bool has_winograd = winograd_is_wanted();
  if (dtype == DType::float64) return im2col();
  if (has_winograd && winograd().takes(shape, pass) && winograd_is_ahead(shape, pass, dtype))
    return winograd();
  return direct().takes(shape, pass) && direct_is_ahead(shape, pass) ? direct() : library();
}

}  // namespace cpu

namespace {

using cpu::ConvAlgorithm;

/// Calls `body(algorithm, as_taken, out)`, where `as_taken` gives an operand in the type of that `out`.
template <class Body>
void run(const ConvShape& shape, ConvPass pass, const GradOut& out, const Body& body) {
  const ConvAlgorithm& algorithm = ConvAlgorithm::choose(shape, pass, out.tensor.dtype());
  if (algorithm.takes_bfloat16()) return body(algorithm, std::identity(), out);
  cpu::with_wide_result(out, [&]<class>(const GradOut& wide) { body(algorithm, cpu::widened, wide); });
}

struct CpuConv final : ConvKernels {
  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const FusedRelu& relu, const Tensor& y) const override {
    run(shape, ConvPass::forward, {y},
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.forward(shape, as_taken(x), as_taken(weight), as_taken(bias), out.tensor);
        });
    // oneDNN's own fused ReLU leaves no mask and turns NaN into 0.
    if (relu.enabled) ReluKernels::cpu().forward(y, y, relu.mask);
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& result) const override {
    run(shape, ConvPass::input_gradient, result,
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.input_gradient(shape, as_taken(grad), as_taken(weight), out);
        });
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& result) const override {
    run(shape, ConvPass::weight_gradient, result,
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.weight_gradient(shape, as_taken(grad), as_taken(x), out);
        });
  }
};

}  // namespace

const ConvKernels& ConvKernels::cpu() { return instance<CpuConv>; }

}  // namespace wick
