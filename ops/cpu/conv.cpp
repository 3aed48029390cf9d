// Convolution on the CPU: the choice of algorithm.

#include "wick/base/text.h"
#include "wick/ops/cpu/amx.h"
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/widened.h"
#include "wick/ops/cpu/winograd.h"
#include "wick/tensor/check.h"

namespace wick {
namespace cpu {
namespace {

bool winograd_is_wanted() {
  static const std::string text = io::environment("WICK_CPU_WINOGRAD");
  if (!text.empty() && text != "0" && text != "1")
    fail("WICK_CPU_WINOGRAD", "got \"{}\", but expects 0 or 1", text);
  return text != "0";
}

/// Narrow layers come early, where a flat background gives exact zeros and ties. Winograd's rounding would
/// decide those otherwise than PyTorch does.
constexpr int64_t least_winograd_channels = 64;

/// The number of products along one axis, without those that multiply padding.
int64_t products(const Window& window) {
  int64_t count = 0;
  for (int64_t position = 0; position < window.out; ++position) {
    const Span taps = window.taps_inside(position);
    count += std::max<int64_t>(taps.end - taps.begin, 0);
  }
  return count;
}

/// The cost for each pair of channels, counted in direct float32 products. Winograd's products run at about
/// two thirds of that rate, transforms included, and transforming the filters costs a few more tiles.
int64_t winograd_cost(const ConvShape& shape, ConvPass pass, int64_t tile) {
  const winograd::Tiling tiling(shape, pass, tile);
  return (tiling.count + 8) * tiling.positions * (tile == winograd::small_tile ? 15 : 16) / 10;
}

/// The quicker of the two Winograd algorithms, or null if neither beats the direct convolution.
const ConvAlgorithm* best_winograd(const ConvShape& shape, ConvPass pass, DType dtype) {
  if (pass == ConvPass::forward && shape.in_channels < least_winograd_channels) return nullptr;
  if (!ConvAlgorithm::winograd().takes(shape, pass)) return nullptr;
  const int64_t direct = shape.batch * products(shape.rows) * products(shape.columns) /
                         (words_for(dtype) == Words::floats ? 1 : 2);
  const int64_t small = winograd_cost(shape, pass, winograd::small_tile);
  if (dtype == DType::bfloat16 && winograd_cost(shape, pass, winograd::large_tile) < std::min(small, direct))
    return &ConvAlgorithm::large_winograd();
  return small < direct ? &ConvAlgorithm::winograd() : nullptr;
}

}  // namespace

const PackedConv* PackedConv::choose(const ConvShape& shape) {
  if (depthwise().takes(shape)) return &depthwise();
  if (!direct().takes(shape)) return nullptr;
  if (!winograd_is_wanted() || shape.in_channels < least_winograd_channels) return &direct();
  // The fused method takes four tiles at a time, each for the cost of about 7 pixels of the direct one. On
  // many tiles the other gains more, by transforming the filters less often.
  const int64_t tiles = cpu::winograd::Tiling(shape, ConvPass::forward, cpu::winograd::small_tile).count;
  if (tiles <= 32 && fused_winograd().takes(shape) &&
      ceil_div(tiles, 4) * 4 * 7 < shape.batch * shape.rows.out * shape.columns.out)
    return &fused_winograd();
  return winograd().takes(shape) ? &winograd() : &direct();
}

const ConvAlgorithm& ConvAlgorithm::choose(const ConvShape& shape, ConvPass pass, DType dtype) {
  static const bool has_winograd = winograd_is_wanted();
  if (dtype == DType::float64) return im2col();
  if (depthwise().takes(shape, pass)) return depthwise();
  if (!supports(Feature::avx2)) return library();
  if (has_winograd && shape.groups == 1) {
    if (const ConvAlgorithm* best = best_winograd(shape, pass, dtype)) return *best;
    // Narrower layers would grow too much.
    const bool is_wide = std::min(shape.in_channels, shape.out_channels) >= 64;
    if (is_wide && best_winograd(with_whole_panels(shape), pass, dtype) != nullptr) return padded();
  }
  // In float32 a longer row of taps is as quick to read where it lies.
  const bool reads_in_place = pass == ConvPass::forward && words_for(dtype) == Words::floats &&
                              shape.in_channels * shape.columns.kernel >= 9;
  if (!reads_in_place && thin().takes(shape, pass)) return thin();
  // Narrower groups would leave most of each vector empty.
  const bool fills_vectors =
      shape.groups == 1 || std::min(shape.in_channels, shape.out_channels) >= 16 * shape.groups;
  // Overlapping windows make a group of pixels for each tap, and each group lists its taps.
  const bool has_many_groups =
      shape.rows.kernel * shape.columns.kernel > 128 &&
      (shape.rows.stride < shape.rows.kernel || shape.columns.stride < shape.columns.kernel);
  return fills_vectors && !has_many_groups && direct().takes(shape, pass) ? direct() : library();
}

}  // namespace cpu

namespace {

using cpu::ConvAlgorithm;

/// Calls `body(algorithm, as_taken, out)`. `as_taken` converts an operand to a type that the algorithm takes.
template <class Body>
void run(const ConvShape& shape, ConvPass pass, const GradOut& out, const Body& body) {
  const ConvAlgorithm& algorithm = ConvAlgorithm::choose(shape, pass, out.tensor.dtype());
  if (algorithm.takes_bfloat16()) return body(algorithm, std::identity(), out);
  cpu::with_wide_result(out, [&]<class>(const GradOut& wide) { body(algorithm, cpu::widened, wide); });
}

struct CpuConv final : ConvKernels {
  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Epilogue& epilogue,
               const Tensor& y) const override {
    const Tensor& sum = epilogue.input_for(y);
    if (cpu::amx::forward(shape, x, weight, epilogue.bias, sum))
      return EpilogueKernels::cpu().forward(sum, epilogue, y);
    run(shape, ConvPass::forward, {sum},
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.forward(shape, as_taken(x), as_taken(weight), as_taken(epilogue.bias), out.tensor);
        });
    // oneDNN's own fused ReLU leaves no mask and turns NaN into 0.
    EpilogueKernels::cpu().forward(sum, epilogue, y);
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& result) const override {
    if (cpu::amx::input_gradient(shape, grad, weight, result)) return;
    run(shape, ConvPass::input_gradient, result,
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.input_gradient(shape, as_taken(grad), as_taken(weight), out);
        });
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& result) const override {
    if (cpu::amx::weight_gradient(shape, grad, x, result)) return;
    run(shape, ConvPass::weight_gradient, result,
        [&](const ConvAlgorithm& algorithm, auto as_taken, const GradOut& out) {
          algorithm.weight_gradient(shape, as_taken(grad), as_taken(x), out);
        });
  }
};

}  // namespace

const ConvKernels& ConvKernels::cpu() { return instance<CpuConv>; }

}  // namespace wick
