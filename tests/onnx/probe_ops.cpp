// The cases of single ops. A case's name starts with that of the public function that it is for.
#include <cmath>
#include <map>

#include "tests/onnx/probe.h"
#include "wick/nn/checkpoint.h"
#include "wick/nn/lambda.h"
#include "wick/ops/attention.h"
#include "wick/ops/batch_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/conv.h"
#include "wick/ops/conv1d.h"
#include "wick/ops/conv_transpose.h"
#include "wick/ops/cumsum.h"
#include "wick/ops/dropout.h"
#include "wick/ops/einsum.h"
#include "wick/ops/embedding.h"
#include "wick/ops/index.h"
#include "wick/ops/interpolate.h"
#include "wick/ops/loss.h"
#include "wick/ops/matmul.h"
#include "wick/ops/normalization.h"
#include "wick/ops/pad.h"
#include "wick/ops/pool.h"
#include "wick/ops/relu.h"
#include "wick/ops/reshape.h"
#include "wick/ops/softmax.h"
#include "wick/ops/sort.h"
#include "wick/ops/unary.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using X = const Tensor&;
using Function = std::function<Tensor(X)>;

/// Gives each case a number, since most functions have several.
struct Cases {
  void operator()(const std::string& name, const Function& function) {
    nn::Lambda layer(function);
    write_case(folder / (name + "." + std::to_string(counts[name]++)), layer, batch);
  }

  std::filesystem::path folder;
  Tensor batch = 2 * randn({5, 4, 6, 7});
  std::map<std::string, int> counts{};
};

#define CASE(name, ...) add(name, [&](X x) -> Tensor { return __VA_ARGS__; })
#define CALL(function, ...) CASE(#function, function(__VA_ARGS__))
#define METHOD(method, ...) CASE(#method, x.method(__VA_ARGS__))

/// With many ties.
Tensor whole(X x) { return round(x).to(DType::int64); }
Tensor bytes(X x) { return (abs(x) * 30).to(DType::uint8); }
/// From 0 to 3.
Tensor places(X x) { return clamp(whole(abs(x)), 0, 3); }

void add_arithmetic(Cases& add) {
  const Tensor row = randn({7});
  CASE("plus", x + row + 1);
  CASE("plus", bytes(x) + bytes(x) * 3);
  CASE("plus", (x > 0) + (x > 1));
  CASE("minus", 2 - x - row);
  CASE("minus", -x + -whole(x) + -bytes(x));
  CASE("times", x * whole(x) * (x > 0));
  CASE("over", whole(x) / 2 + 1 / (abs(x) + 1));
  add("plus_assign", [](X x) {
    const Tensor sum = zeros_like(x);
    for (const int i : {1, 2}) sum += x * i;
    return sum;
  });
  add("plus_assign", [&](X x) {
    const Tensor y = x * 2;
    const Tensor before = y * 1;
    y += row;
    return y * before;
  });
  CASE("minus_assign", x -= row);
  CASE("times_assign", x *= x);
  CASE("over_assign", x /= 3);
  CASE("pow", pow(x, 2) + pow(2, x) + pow(abs(x), row * row) + pow(whole(x), 3));
  CASE("maximum", maximum(x, row) + maximum(whole(x), 1));
  CASE("minimum", minimum(0.5, x) + minimum(bytes(x), 9));
  CASE("where", where(x > 0, x, row) + where(x > 1, 1, 2.5) + where(row > 0, x > 0, x > 1));
  CASE("clamp",
       clamp(x, -1, 2) + clamp(x, 0) + clamp(x, {}, 1) + clamp(whole(x), -1, 1) + clamp(whole(x), 0.5));
  CASE("masked_fill", masked_fill(x, row > 0, -INFINITY));
  CASE("masked_fill", masked_fill(whole(x), x > 1, 7));

  CASE("eq", (whole(x) == 1) | ((x > 0) == (row > 0)));
  CASE("ne", round(x) != 1);
  CASE("lt", whole(x) < 0.5);
  CASE("le", whole(x) <= 1);
  CASE("gt", 30 > bytes(x));
  CASE("ge", round(x) >= whole(row));
  CASE("and", (x > 0) & (row > 0));
  CASE("or", (x > 1) | (x < 0));
  CASE("not", ~(x > 0));
  CALL(isnan, masked_fill(x, x > 0, NAN));
  CALL(isfinite, log(round(x)));
}

void add_functions(Cases& add) {
  using Unary = Tensor (*)(X);
#define NAMED(function) {#function, function}
  for (const auto& [name, function] : std::map<std::string, Unary>{
           NAMED(abs),         NAMED(sign), NAMED(floor),       NAMED(ceil),      NAMED(round),
           NAMED(exp),         NAMED(log),  NAMED(log1p),       NAMED(sqrt),      NAMED(rsqrt),
           NAMED(sin),         NAMED(cos),  NAMED(erf),         NAMED(tanh),      NAMED(sigmoid),
           NAMED(log_sigmoid), NAMED(silu), NAMED(hardsigmoid), NAMED(hardswish), NAMED(relu),
           NAMED(relu6)})
    CASE(name, function(x * 2));
  CALL(round, whole(x) / 2);
  CASE("log1p", log1p(x * 1e-8) * 1e8 + log1p(x / 200) * 200);
  CASE("log_sigmoid", log_sigmoid(x * 100));
  CASE("relu", relu(whole(x)) + relu6(whole(x * 3)) + abs(whole(x)) + sign(whole(x)));
  CALL(exp, whole(x));
  CALL(leaky_relu, x, 0.2);
  CALL(gelu, x);
  CALL(gelu, x, {GeluApproximation::tanh});
  CALL(softmax, x, 1);
  CALL(log_softmax, x, -2);
  CALL(cumsum, x, 0);
  CALL(cumsum, x > 0, -1);
}

void add_reductions(Cases& add) {
  METHOD(sum);
  METHOD(sum, {1, -1}, {.keepdim = true});
  CASE("sum", (x > 0).sum(0));
  METHOD(mean);
  METHOD(mean, {2, 3});
  METHOD(var);
  METHOD(var, {0, 2}, {.correction = 0, .keepdim = true});
  METHOD(var, 1);
  METHOD(max);
  METHOD(min);
  CASE("max", x.max(1).values + round(x).max(1).indices);
  CASE("min", whole(x).min(-1, {.keepdim = true}).values + bytes(x).min(-1, {.keepdim = true}).indices);
  METHOD(argmax);
  METHOD(argmin);
  CASE("argmax", (x > 1).argmax(2));
  METHOD(argmin, 0, {.keepdim = true});
  CASE("topk", x.topk(2).values + x.topk(2, {.largest = false}).indices);
  CASE("topk", whole(x).topk(3, {.dim = 1}).indices);
  CASE("sort", sort(x, {.dim = 0}).values);
  CASE("sort", sort(round(x), {.descending = true}).indices + 10 * sort(whole(x)).indices);
}

void add_shapes(Cases& add) {
  const Tensor token = randn({1, 1, 6, 7});
  METHOD(reshape, {x.size(0) * 2, 2, -1});
  CASE("reshape", matmul(flatten(x, 1), flatten(x, 1).transpose(0, 1)).reshape({x.size(0), 1, x.size(0)}));
  CASE("reshape", x.slice(1, 0, 0).reshape({x.size(0), 3, 0}));
  CALL(flatten, x, 0, 2);
  CASE("squeeze", x.slice(1, 2, 3).squeeze(1));
  METHOD(unsqueeze, -1);
  METHOD(permute, {3, 0, -2, 1});
  METHOD(transpose, 0, -1);
  METHOD(slice, 3, -6, 100, 2);
  CASE("slice", cat({x, x * 2}).slice(0, 1));
  METHOD(select, 2, -2);
  CASE("index", x[0]);
  CASE("index", x.transpose(0, 1)[places(x.select(1, 0).select(1, 0))]);
  CASE("index", x[x > 0].sum());
  CASE("expand", x.slice(1, 0, 1).expand({2, -1, 3, -1, -1}));
  CASE("expand", x.mean(0).expand({x.size(0) * 2 + 1, -1, -1, -1}));
  CASE("expand", cat({token.expand({x.size(0), -1, -1, -1}), x, ones_like(x)}, 1));
  CASE("split", x.split(3, -1)[2] + x.split({1, 6}, 3)[0]);
  CASE("split", cat({x, x * 2}).split({x.size(0), x.size(0)})[1]);
  CASE("chunk", x.chunk(3, 3)[1]);
  CASE("chunk", cat({x, x * 2}).chunk(2)[1]);
  CASE("unbind", x.unbind(1)[3] - x.unbind(1)[0]);
  METHOD(repeat, {2, 1, 2, 1, 3});
  CASE("repeat", x.mean(0).repeat({x.size(0), 1, 1}));
  CALL(cat, {x, zeros({0}), whole(x)}, -1);
  CALL(stack, {x > 0, x > 1}, -2);
  CALL(pixel_shuffle, x.repeat({1, 2, 1, 1}) + arange(8).reshape({8, 1, 1}), 2);
  CALL(pixel_unshuffle, x.slice(3, 1), 3);
  CALL(channel_shuffle, x.transpose(1, 2), 2);
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    const PadOptions options{mode, mode == PadMode::constant ? 3 : 0};
    CALL(pad, x, {1, 2, 3, 0}, options);
    CALL(pad, bytes(x), {-2, 3, 2, -1}, options);
  }
  CALL(roll, x, {-9, 2, 4}, {3, -2, 1});
  CALL(roll, x, 1);
  CALL(flip, x, {0, -1});
  CALL(gather, x, 1, places(x.slice(3, 2)));
  CALL(index_select, x, -1, tensor({6, 0, 0}));
  CALL(index_select, x, 1, full({}, 2));
  CALL(scatter_add, x, 1, places(x.slice(3, 2)), x * x);
  CALL(embedding, places(x), token.reshape({6, 7}));
  CASE("to", x.to(DType::int64) + x.to(DType::float64) + round(x).to(DType::boolean));
  METHOD(contiguous, MemoryFormat::channels_last);
  METHOD(clone);
  CASE("detach", nn::checkpoint([](X y) { return y.detach() * y; }, x));
}

void add_layers(Cases& add) {
  const Tensor filter = randn({6, 2, 3, 2});
  const Tensor transposed = randn({4, 3, 3, 2});
  const Tensor matrix = randn({5, 7});
  const Tensor six = randn({6});
  const Tensor four = randn({4});
  const Tensor seven = randn({7});
  const Conv2dFuncOptions spread{{2, 1}, {1, 2}, {1, 2}, 2};
  const ConvTranspose2dFuncOptions enlarge{{2, 3}, {1, 0}, {1, 2}, 2, {1, 2}};
  CALL(conv2d, x, filter, six, spread);
  CALL(conv2d, x[0], filter, {}, spread);
  CALL(conv2d, x, filter * x.mean(), {}, spread, Activation::gelu, six.reshape({6, 1, 1}));
  CALL(conv1d, x.select(2, 0), filter.select(3, 0), six, {2, 1, 2, 2});
  CALL(conv_transpose2d, x, transposed, six, enlarge);
  CALL(linear, x, matrix, six.slice(0, 1), Activation::relu6, x.slice(3, 2));
  CALL(linear, flatten(x, 0, 2), matrix, six.slice(0, 1));
  CALL(linear, x, x[0][0]);
  CALL(linear, x[0][0][0], matrix);
  CASE("matmul", matmul(x, x.transpose(2, 3)).sum(-1) + matmul(x, seven));

  const auto normed = [&](X y, Activation activation = Activation::none, X residual = {}) {
    return batch_norm(y, six, abs(six),
                      {.weight = flip(six, 0), .bias = six * six, .eps = 0.1, .residual = residual},
                      activation);
  };
  // The first three are folded, and the others must not be.
  CASE("batch_norm",
       normed(conv2d(x, filter, six, spread), Activation::silu, conv2d(x, -filter, {}, spread)));
  CASE("batch_norm", normed(conv_transpose2d(x, transposed, {}, enlarge)));
  CASE("batch_norm", normed(normed(conv1d(x.select(2, 0), filter.select(3, 0), six, {.groups = 2}))));
  CASE("batch_norm", normed(conv2d(x, filter, six, spread, Activation::relu)));
  CASE("batch_norm", normed(conv2d(x[0], filter, six, {.padding = {1, 0}, .groups = 2})));
  add("batch_norm", [&](X x) {
    const Tensor y = conv2d(x, filter, six, spread);
    return normed(y) + y;
  });
  CALL(batch_norm, x.select(2, 0).select(2, 0), four, abs(four));
  CALL(batch_norm, x, {}, {}, {.weight = four, .bias = -four, .training = true}, Activation::tanh);
  CALL(layer_norm, x, {7}, seven, -seven, 0.1);
  CALL(layer_norm, x, {6, 7});
  CALL(rms_norm, x, {7}, seven, 0.1);
  CALL(rms_norm, x, {6, 7});
  CALL(group_norm, x, 2, four, -four, 0.1);
  CALL(group_norm, x, 4);
  for (const double p : {1.0, 2.0, 3.5, HUGE_VAL}) CALL(normalize, relu(x), {.p = p, .dim = 1});

  const Tensor bias = randn({6, 4});
  const auto attend = [](X x, const AttentionOptions& options) {
    return scaled_dot_product_attention(x, x.slice(2, 2), x.slice(2, 0, 4).slice(3, 1), options);
  };
  const std::string attention = "scaled_dot_product_attention";
  CASE(attention, attend(x, {}));
  CASE(attention, attend(x, {.attn_mask = bias, .is_causal = true, .scale = 0.1}));
  CASE(attention, attend(x, {.attn_mask = x.slice(3, 3) > 1}));
  CASE(attention, attend(x, {.attn_mask = where(arange(6).unsqueeze(1) == 2, -INFINITY, bias)}));
  CASE(attention, attend(x, {.dropout_p = 0.5}));
  CALL(einsum, "bhqd, bhKd -> bKqh", {x, x});
  CALL(einsum, "...ji,ai", {x, matrix});
  CALL(einsum, "...ii->i...", {x.slice(3, 1)});
  CALL(einsum, "...w,...w->...", {x.slice(2, 0, 1), matrix});
}

void add_resampling(Cases& add) {
  for (const bool ceil_mode : {false, true}) {
    CALL(max_pool2d, x, {3, 2}, {.stride = 2, .padding = 1, .ceil_mode = ceil_mode}, Activation::relu);
    CALL(max_pool2d, x[0], 2, {.stride = 3, .dilation = 4, .ceil_mode = ceil_mode});
    for (const bool counts : {false, true}) {
      CALL(avg_pool2d, x, 3, {{2, 4}, 1, ceil_mode, counts});
      CALL(avg_pool2d, x[0], 4, {0, 0, ceil_mode, counts});
    }
  }
  for (const Size2d size : {Size2d(1), Size2d(6, 7), Size2d(3, 1), Size2d(4, 9)})
    CALL(adaptive_avg_pool2d, x, size);
  for (const InterpolateMode mode :
       {InterpolateMode::nearest, InterpolateMode::bilinear, InterpolateMode::bicubic}) {
    for (int variant = 0; variant < (mode == InterpolateMode::nearest ? 1 : 3); ++variant) {
      for (const double factor : {0.5, 0.7, 2.0, 3.0, 1.2})
        CALL(interpolate, x, {0, factor, mode, variant == 1, variant == 2});
      for (const Size2d size : {Size2d(1, 23), Size2d(6, 3), Size2d(14, 10)})
        CALL(interpolate, x[0], {size, 0, mode, variant == 1, variant == 2});
    }
  }
}

/// check.py lists those of these that must be refused.
void add_refusals(Cases& add) {
  CASE("dropout", dropout(x, 0.5, false) + dropout(x, 0));
  CALL(dropout, x);
  CALL(dropout2d, x, 0.5, false);
  CALL(dropout2d, x);
  CALL(stochastic_depth, x, 0.5, StochasticDepthMode::row, false);
  CALL(stochastic_depth, x, 0.5);
  CALL(cross_entropy, x, places(x).select(1, 0));
  CALL(nll_loss, x, places(x).select(1, 0));
  CALL(mse_loss, x, x);
  CALL(l1_loss, x, x);
  CALL(smooth_l1_loss, x, x);
  CALL(binary_cross_entropy_with_logits, x, x);
  CASE("copy_", empty_like(x).copy_(x));
  METHOD(fill_, 1);
  METHOD(zero_);
  METHOD(add_, 1);
  METHOD(sub_, 1);
  METHOD(mul_, 2);
  METHOD(div_, 2);
  METHOD(uniform_);
  METHOD(normal_);
}

}  // namespace

void write_op_cases(const std::filesystem::path& folder) {
  Cases cases{folder};
  for (const auto add :
       {add_arithmetic, add_functions, add_reductions, add_shapes, add_layers, add_resampling, add_refusals})
    add(cases);
}

}  // namespace wick::test
