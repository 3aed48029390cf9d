#include <array>
#include <cmath>

#include "tests/support/suite.h"
#include "wick/wick.h"

// A table of errors reads better without a lambda on every line.
#define EXPECT_REFUSED(expression, text) expect_error([&] { (void)(expression); }, text)

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Errors);

Tensor reals(const Shape& shape) { return ones(shape, Errors::GetParam().options()); }

Tensor typed(const Shape& shape, DType dtype) {
  return ones(shape, {.dtype = dtype, .device = Errors::GetParam().device});
}

Tensor integers(const Shape& shape) { return typed(shape, DType::int64); }

Tensor indices(std::initializer_list<Scalar> values) {
  return tensor(values, {.device = Errors::GetParam().device});
}

TEST_P(Errors, Elementwise) {
  const Tensor x = reals({2, 3});
  const Tensor mask = x > 0;
  EXPECT_REFUSED(x + reals({4}), "add: [2, 3] and [4] do not broadcast");
  EXPECT_REFUSED(x < reals({3, 3}), "lt: [2, 3] and [3, 3] do not broadcast");
  EXPECT_REFUSED(where(mask, x, reals({2})), "where: [2, 3] and [2] do not broadcast");
  EXPECT_REFUSED(allclose(x, reals({2})), "allclose: [2, 3] and [2] do not broadcast");
  EXPECT_REFUSED(maximum(1, 2), "maximum: got only plain numbers, but at least one operand must be a tensor");
  EXPECT_REFUSED(where(integers({3}), x, 0), "where: condition [3] is int64, but bool is expected");
  EXPECT_REFUSED(mask - mask, "sub: operand [2, 3] is bool, but a number type is expected");
  EXPECT_REFUSED(-mask, "neg: input [2, 3] is bool, but a number type is expected");
  EXPECT_REFUSED(relu(mask), "relu: input [2, 3] is bool, but a number type is expected");
  EXPECT_REFUSED(mask & integers({3}), "logical_and: operand [3] is int64, but bool is expected");
  EXPECT_REFUSED(integers({3}) | mask, "logical_or: operand [3] is int64, but bool is expected");
  EXPECT_REFUSED(~integers({3}), "logical_not: operand [3] is int64, but bool is expected");
  EXPECT_REFUSED(allclose(integers({3}), mask), "allclose: operand [3] is int64, but operand [2, 3] is bool");
  EXPECT_REFUSED(pow(integers({3}), -1), "pow: the exponent is -1, but the int64 base [3] expects 0 or more");
  EXPECT_REFUSED(gelu(integers({3})), "gelu: input [3] is int64, but a floating type is expected");
  EXPECT_REFUSED(clamp(x, {}), "clamp: got no bounds, but expects at least one");
  EXPECT_REFUSED(clamp(x, NAN), "clamp: got the bounds nan and inf, but neither may be NaN");
  EXPECT_REFUSED(dropout(x, 1.5), "dropout: p is 1.5, but a probability from 0 to 1 is expected");
  EXPECT_REFUSED(dropout(x, NAN, false), "dropout: p is nan");
  EXPECT_REFUSED(dropout(integers({3})), "dropout: input [3] is int64");
}

TEST_P(Errors, NumbersThatTheResultCannotHold) {
  const Tensor bytes = typed({3}, DType::uint8);
  EXPECT_REFUSED(maximum(bytes, 300), "maximum: got the value 300, but uint8 cannot hold it");
  EXPECT_REFUSED(minimum(-1, bytes), "minimum: got the value -1, but uint8 cannot hold it");
  EXPECT_REFUSED(where(bytes > 0, bytes, 256), "where: got the value 256, but uint8 cannot hold it");
  EXPECT_REFUSED(clamp(bytes, 300), "clamp: got the value 300, but uint8 cannot hold it");
  expect_same(maximum(bytes, 300.0), full({3}, 300));
}

TEST_P(Errors, Views) {
  const Tensor x = reals({2, 3});
  EXPECT_REFUSED(x.reshape({4, -1}),
                 "reshape: input [2, 3] has 6 elements, but the shape [4, -1] cannot hold");
  EXPECT_REFUSED(x.reshape({-1, -1}), "reshape: got the shape [-1, -1], but sizes must not be negative");
  EXPECT_REFUSED(reals({0}).reshape({0, -1}), "reshape: the -1 in [0, -1] could be any size");
  EXPECT_REFUSED(x.permute({0}), "permute: got 1 dimensions in [0], but input [2, 3] has 2");
  EXPECT_REFUSED(x.permute({1, -1}),
                 "permute: got dimensions [1, -1] for [2, 3], but each may appear only once");
  EXPECT_REFUSED(x.transpose(0, 2),
                 "transpose: dimension 2 is out of range for [2, 3], which expects -2 to 1");
  EXPECT_REFUSED(x.slice(0, 0, 2, 0), "slice: got the step 0, but expects 1 or more");
  EXPECT_REFUSED(reals({}).slice(0, 0), "slice: input [] has no dimensions, but at least 1 is expected");
  EXPECT_REFUSED(x.select(1, -4), "select: index -4 is out of range for dimension 1 of input [2, 3]");
  EXPECT_REFUSED(x.expand({4, 3}), "expand: input [2, 3] cannot become [4, 3]");
  EXPECT_REFUSED(x.expand({3}), "expand: input [2, 3] cannot become [3]");
  EXPECT_REFUSED(x.expand({-1, 2, 3}), "expand: got the shape [-1, 2, 3], but sizes must not be negative");
  EXPECT_REFUSED(x.squeeze(-3), "squeeze: dimension -3 is out of range for [2, 3]");
  EXPECT_REFUSED(x.unsqueeze(3), "unsqueeze: dimension 3 is out of range for [2, 3], which expects -3 to 2");
  EXPECT_REFUSED(flatten(x, 1, 0), "flatten: start_dim 1 comes after end_dim 0 for input [2, 3]");
  EXPECT_REFUSED(cat({}), "cat: got no tensors, but expects at least 1");
  EXPECT_REFUSED(cat({x, reals({2, 4})}), "cat: tensor 1 is [2, 4], but [2, 3] expects the same sizes");
  EXPECT_REFUSED(cat({x, reals({3})}), "cat: tensor 1 is [3], but [2, 3] expects the same sizes");
  EXPECT_REFUSED(cat({reals({}), reals({})}), "cat: got a tensor [], but expects at least 1 dimension");
  EXPECT_REFUSED(stack({x, reals({3, 3})}), "stack: tensor 1 is [3, 3], but tensor 0 is [2, 3]");
}

TEST_P(Errors, Reductions) {
  const Tensor x = reals({2, 3});
  EXPECT_REFUSED(x.sum(2), "sum: dimension 2 is out of range for [2, 3], which expects -2 to 1");
  EXPECT_REFUSED(x.mean({0, -2}), "mean: got dimensions [0, -2] for [2, 3], but each may appear only once");
  EXPECT_REFUSED(integers({3}).mean(), "mean: input [3] is int64, but a floating type is expected");
  EXPECT_REFUSED(integers({3}).var(), "var: input [3] is int64, but a floating type is expected");
  EXPECT_REFUSED(reals({2, 0}).max(), "max: input [2, 0] has no elements to choose from");
  EXPECT_REFUSED(reals({2, 0}).min(1), "min: input [2, 0] has no elements to choose from");
  EXPECT_REFUSED(reals({0}).argmax(), "argmax: input [0] has no elements to choose from");
  EXPECT_REFUSED(x.argmin(-3), "argmin: dimension -3 is out of range");
  EXPECT_REFUSED(x.topk(4), "topk: k is 4, but dimension 1 of input [2, 3] expects 0 to 3");
  EXPECT_REFUSED(x.topk(-1), "topk: k is -1");
  EXPECT_REFUSED(softmax(x, 2), "softmax: dimension 2 is out of range");
  EXPECT_REFUSED(log_softmax(integers({3}), 0), "log_softmax: input [3] is int64");
}

TEST_P(Errors, Indices) {
  const Tensor x = reals({2, 3});
  EXPECT_REFUSED(gather(x, 1, typed({2, 1}, DType::float32)),
                 "gather: index [2, 1] is float32, but int64 is expected");
  EXPECT_REFUSED(gather(x, 1, integers({2})),
                 "gather: index [2] has 1 dimensions, but input [2, 3] expects 2");
  EXPECT_REFUSED(gather(x, 1, integers({3, 1})),
                 "gather: index [3, 1] is larger than input [2, 3] in dimension 0");
  EXPECT_REFUSED(index_select(x, 0, integers({1, 1})),
                 "index_select: index [1, 1] has 2 dimensions, but 1 is expected");
  EXPECT_REFUSED(gather(x, 1, indices({0, 3}).unsqueeze(1)).sum().item(),
                 "gather: index 3 is out of range for a dimension of size 3");
  EXPECT_REFUSED(index_select(x, 0, indices({-1})).sum().item(),
                 "index_select: index -1 is out of range for a dimension of size 2");
  EXPECT_REFUSED(index_select(reals({0, 3}), 0, indices({0})).sum().item(),
                 "index_select: index 0 is out of range for a dimension of size 0");
}

TEST_P(Errors, Products) {
  const Tensor x = reals({2, 3});
  EXPECT_REFUSED(matmul(x, x), "matmul: [2, 3] has 3 columns, but [2, 3] has 2 rows");
  EXPECT_REFUSED(matmul(x, reals({})), "matmul: got [2, 3] and [], but expects at least 1 dimension in each");
  EXPECT_REFUSED(matmul(reals({2, 1, 1}), reals({3, 1, 1})), "matmul: [2] and [3] do not broadcast");
  EXPECT_REFUSED(matmul(x, integers({3})), "matmul: operand [3] is int64, but a floating type is expected");
  EXPECT_REFUSED(matmul(typed({2}, DType::float32), typed({2}, DType::bfloat16)),
                 "matmul: operand [2] is float32, but operand [2] is bfloat16");
  EXPECT_REFUSED(linear(x, reals({4, 5})),
                 "linear: input [2, 3] has 3 features, but weight [4, 5] expects 5");
  EXPECT_REFUSED(linear(x, reals({3})), "linear: weight [3] has 1 dimensions, but [out, in] is expected");
  EXPECT_REFUSED(linear(x, x, reals({3})), "linear: bias is [3], but weight [2, 3] expects [2]");
  EXPECT_REFUSED(linear(typed({3}, DType::float32), integers({2, 3})),
                 "linear: input [3] is float32, but weight [2, 3] is int64");
}

TEST_P(Errors, Convolution) {
  const Tensor x = reals({8, 3, 28, 28});
  const Tensor w = reals({32, 3, 3, 3});
  EXPECT_REFUSED(conv2d(x, reals({32, 1, 3, 3})),
                 "conv2d: input [8, 3, 28, 28] has 3 channels, but weight [32, 1, 3, 3] expects 1");
  EXPECT_REFUSED(conv2d(x, w, {}, {.groups = 2}),
                 "has 3 channels, but weight [32, 3, 3, 3] in 2 groups expects 6");
  EXPECT_REFUSED(conv2d(x, w, {}, {.groups = 3}),
                 "conv2d: groups is 3, but weight [32, 3, 3, 3] expects a divisor");
  EXPECT_REFUSED(conv2d(x, w, {}, {.groups = 0}), "conv2d: groups is 0");
  EXPECT_REFUSED(conv2d(reals({8, 784}), w), "conv2d: input [8, 784] has 2 dimensions, but [N, C, H, W] or");
  EXPECT_REFUSED(conv2d(reals({8, 3, 0, 5}), w),
                 "conv2d: input [8, 3, 0, 5] is empty, but only its batch may be");
  EXPECT_REFUSED(conv2d(x, reals({32, 3, 3})),
                 "conv2d: weight is [32, 3, 3], but [out, in / groups, height, width]");
  EXPECT_REFUSED(conv2d(x, w, reals({3})), "conv2d: bias is [3], but weight [32, 3, 3, 3] expects [32]");
  EXPECT_REFUSED(conv2d(x, w, {}, {.stride = {1, 0}}), "conv2d: stride is [1, 0], but values from 1");
  EXPECT_REFUSED(conv2d(x, w, {}, {.padding = -1}), "conv2d: padding is [-1, -1], but values from 0");
  EXPECT_REFUSED(conv2d(x, w, {}, {.dilation = INT64_MAX}), "conv2d: dilation is [9223372036854775807, ");
  EXPECT_REFUSED(conv2d(x, w, {}, {.dilation = {1, 14}}),
                 "is 28 x 28 with its padding, but the kernel covers 3 x 29");
  EXPECT_REFUSED(conv2d(x.to(DType::uint8), w), "conv2d: input [8, 3, 28, 28] is uint8, but a floating type");
  EXPECT_REFUSED(conv2d(x.to(DType::bfloat16), w.to(DType::float32)),
                 "conv2d: input [8, 3, 28, 28] is bfloat16, but weight [32, 3, 3, 3] is float32");
  EXPECT_REFUSED(conv2d(x, w, integers({32})), "but bias [32] is int64");
}

TEST_P(Errors, Pooling) {
  const Tensor x = reals({1, 2, 4, 5});
  EXPECT_REFUSED(max_pool2d(x, 5),
                 "max_pool2d: input [1, 2, 4, 5] is 4 x 5 with its padding, but the kernel covers 5 x 5");
  EXPECT_REFUSED(max_pool2d(x, 0), "max_pool2d: kernel size is [0, 0], but values from 1");
  EXPECT_REFUSED(max_pool2d(x, 3, {.padding = 2}),
                 "max_pool2d: padding is [2, 2], but the kernel [3, 3] expects at most half");
  EXPECT_REFUSED(max_pool2d(reals({4, 5}), 2), "max_pool2d: input [4, 5] has 2 dimensions");
  EXPECT_REFUSED(avg_pool2d(x, 2, {.stride = -1}), "avg_pool2d: stride is [-1, -1], but values from 1");
  EXPECT_REFUSED(avg_pool2d(integers({1, 4, 4}), 2), "avg_pool2d: input [1, 4, 4] is int64");
  EXPECT_REFUSED(adaptive_avg_pool2d(x, {1, -1}), "adaptive_avg_pool2d: size is [1, -1], but values from 1");
  EXPECT_REFUSED(interpolate(x, {}), "interpolate: size is [0, 0] and scale_factor is 0, but exactly one");
  EXPECT_REFUSED(interpolate(x, {.size = 2, .align_corners = true}), "align_corners expects bilinear");
  EXPECT_REFUSED(interpolate(reals({1, 0, 4}), {.size = 2}), "interpolate: input [1, 0, 4] is empty");
}

TEST_P(Errors, BatchNorm) {
  const Tensor x = reals({2, 3});
  const Tensor mean = reals({3}) * 5;
  const Tensor var = reals({3});
  EXPECT_REFUSED(batch_norm(reals({3}), mean, var),
                 "batch_norm: input [3] has 1 dimensions, but [N, C, ...]");
  EXPECT_REFUSED(batch_norm(x, reals({4}), var),
                 "batch_norm: input [2, 3] has 3 channels, but running_mean is [4]");
  EXPECT_REFUSED(batch_norm(x, {}, {}), "batch_norm: running_mean is undefined, but evaluation expects both");
  EXPECT_REFUSED(batch_norm(x, mean, {}, {.training = true}), "batch_norm: running_var is undefined");
  EXPECT_REFUSED(batch_norm(x, mean, var, {.weight = reals({1, 3}), .training = true}),
                 "but weight is [1, 3]");
  EXPECT_REFUSED(batch_norm(x, mean, var, {.bias = integers({3}), .training = true}),
                 "but bias [3] is int64");
  EXPECT_REFUSED(batch_norm(x, mean, var, {.training = true, .eps = -1}),
                 "batch_norm: eps is -1, but 0 or more");
  EXPECT_REFUSED(batch_norm(x, mean, var, {.training = true, .residual = var}),
                 "batch_norm: residual is [3], but input [2, 3] expects its own shape");
  EXPECT_REFUSED(batch_norm(reals({1, 3}), mean, var, {.training = true}),
                 "batch_norm: input [1, 3] has 1 value in each channel, but training expects more");
  EXPECT_REFUSED(batch_norm(x, reals({3}).requires_grad_(), var),
                 "batch_norm: the running statistics need a gradient");
  // A refused call has not moved the statistics.
  expect_same(mean, full({3}, 5));
}

TEST_P(Errors, Losses) {
  const Tensor x = reals({2, 3});
  const Tensor labels = integers({2});
  EXPECT_REFUSED(cross_entropy(x, integers({3})),
                 "cross_entropy: target is [3], but input [2, 3] expects [2]");
  EXPECT_REFUSED(cross_entropy(x, integers({2, 1})),
                 "cross_entropy: target is [2, 1], but input [2, 3] expects [2]");
  EXPECT_REFUSED(cross_entropy(x, typed({2}, DType::float32)),
                 "cross_entropy: target [2] is float32, but input [2, 3] expects int64 labels");
  EXPECT_REFUSED(cross_entropy(integers({2, 3}), labels), "cross_entropy: input [2, 3] is int64");
  EXPECT_REFUSED(cross_entropy(reals({}), integers({})),
                 "cross_entropy: input is [], but [N, C, ...] or [C]");
  EXPECT_REFUSED(cross_entropy(x, labels, {.weight = reals({2})}),
                 "cross_entropy: input [2, 3] has 3 classes, but weight is [2]");
  EXPECT_REFUSED(cross_entropy(x, labels, {.weight = reals({3}).requires_grad_()}),
                 "cross_entropy: weight [3] needs a gradient");
  EXPECT_REFUSED(cross_entropy(x, labels, {.label_smoothing = 1.5}),
                 "cross_entropy: label_smoothing is 1.5, but 0 to 1");
  EXPECT_REFUSED(cross_entropy(x, x, {.ignore_index = 0}),
                 "cross_entropy: ignore_index is 0, but a target of probabilities");
  EXPECT_REFUSED(nll_loss(x, typed({2}, DType::float32)),
                 "nll_loss: target [2] is float32, but int64 labels are expected");
  EXPECT_REFUSED(mse_loss(reals({2, 1}), reals({2})),
                 "mse_loss: target is [2], but input [2, 1] expects its own shape");
  EXPECT_REFUSED(l1_loss(reals({2, 1}), reals({2})), "l1_loss: target is [2], but input [2, 1]");
  EXPECT_REFUSED(smooth_l1_loss(reals({2}), reals({2}), {.beta = -1}), "smooth_l1_loss: beta is -1");
  EXPECT_REFUSED(mse_loss(reals({2}), labels),
                 "mse_loss: target [2] is int64, but a floating type is expected");
  EXPECT_REFUSED(binary_cross_entropy_with_logits(x, reals({3})),
                 "binary_cross_entropy_with_logits: target is [3], but input [2, 3]");
  EXPECT_REFUSED(binary_cross_entropy_with_logits(x, x, {.pos_weight = reals({2})}),
                 "pos_weight is [2], but a shape that broadcasts to input [2, 3]");
}

TEST_P(Errors, Labels) {
  const Tensor x = reals({2, 3});
  EXPECT_REFUSED(cross_entropy(x, indices({0, 3})).item(),
                 "cross_entropy: target holds the label 3, but an input with 3 classes expects 0 to 2");
  EXPECT_REFUSED(nll_loss(x, indices({-1, 0})).item(), "nll_loss: target holds the label -1");
  EXPECT_REFUSED(cross_entropy(x, indices({-100, 0}), {.ignore_index = 1}).item(), "holds the label -100");

  // The last of many rows belongs to another thread.
  const Threads threads(3);
  const Tensor labels = integers({2000});
  labels.select(0, -1).fill_(int64_t{1} << 32);
  EXPECT_REFUSED(cross_entropy(reals({2000, 100}), labels).item(), "holds the label 4294967296");
  expect_close(cross_entropy(x, indices({0, 2})), full({}, std::log(3.0), {.dtype = DType::float64}));
}

TEST_P(Errors, UndefinedTensors) {
  const Tensor none;
  const Tensor x = reals({1, 1, 2, 2});
  EXPECT_REFUSED(x + none, "undefined");
  EXPECT_REFUSED(none.sum(), "undefined");
  EXPECT_REFUSED(none.reshape({1}), "undefined");
  EXPECT_REFUSED(none.to(DType::int64), "undefined");
  EXPECT_REFUSED(exp(none), "exp: input is undefined, but a tensor is expected");
  EXPECT_REFUSED(conv2d(x, none), "conv2d: weight is undefined");
  EXPECT_REFUSED(linear(x, none), "linear: weight is undefined");
  EXPECT_REFUSED(cat({x, none}), "cat: one of the tensors is undefined");
  EXPECT_REFUSED(gather(x, 0, none), "gather: index is undefined");
  EXPECT_REFUSED(cross_entropy(x, none), "cross_entropy: target is undefined");
}

/// Claims to be on a GPU, so that this needs none. An op must refuse it without reading it.
Tensor on_gpu(const Shape& shape, DType dtype = DType::float32) {
  static std::array<int64_t, 16> buffer{};
  return from_blob(buffer.data(), shape, {.dtype = dtype, .device = Device::cuda()});
}

TEST(DeviceErrors, OperandsMustShareADevice) {
  const Tensor x = ones({2, 2});
  const Tensor far = on_gpu({2, 2});
  const Tensor row = ones({2});
  const Tensor far_row = on_gpu({2});
  const Tensor labels = ones({2}, {.dtype = DType::int64});
  const Tensor far_labels = on_gpu({2}, DType::int64);
  const Tensor image = ones({2, 1, 1, 1});
  EXPECT_REFUSED(x + far, "add: operand [2, 2] is on cpu, but operand [2, 2] is on cuda:0");
  EXPECT_REFUSED(far == x, "eq: operand [2, 2] is on cuda:0, but operand [2, 2] is on cpu");
  EXPECT_REFUSED(where(x > 0, 1, far), "where: operand [2, 2] is on cpu, but operand [2, 2] is on cuda:0");
  EXPECT_REFUSED(equal(x, far), "equal: operand [2, 2] is on cpu, but operand [2, 2] is on cuda:0");
  EXPECT_REFUSED(allclose(x, far), "allclose: operand [2, 2] is on cpu, but operand [2, 2] is on cuda:0");
  EXPECT_REFUSED(cat({x, far}), "cat: the first tensor [2, 2] is on cpu, but another [2, 2] is on cuda:0");
  EXPECT_REFUSED(stack({x, far}), "stack: the first tensor [2, 2] is on cpu");
  EXPECT_REFUSED(gather(row, 0, far_labels), "gather: input [2] is on cpu, but index [2] is on cuda:0");
  EXPECT_REFUSED(index_select(far, 0, labels),
                 "index_select: input [2, 2] is on cuda:0, but index [2] is on cpu");
  EXPECT_REFUSED(matmul(x, far), "matmul: operand [2, 2] is on cpu, but operand [2, 2] is on cuda:0");
  EXPECT_REFUSED(linear(x, far), "linear: input [2, 2] is on cpu, but weight [2, 2] is on cuda:0");
  EXPECT_REFUSED(linear(x, x, far_row), "linear: input [2, 2] is on cpu, but bias [2] is on cuda:0");
  EXPECT_REFUSED(conv2d(image, on_gpu({2, 1, 1, 1})),
                 "conv2d: input [2, 1, 1, 1] is on cpu, but weight [2, 1, 1, 1] is on cuda:0");
  EXPECT_REFUSED(conv2d(image, image, far_row), "but bias [2] is on cuda:0");
  EXPECT_REFUSED(batch_norm(x, row, far_row),
                 "batch_norm: input [2, 2] is on cpu, but running_var [2] is on cuda:0");
  EXPECT_REFUSED(batch_norm(x, row, row, {.weight = far_row}), "but weight [2] is on cuda:0");
  EXPECT_REFUSED(batch_norm(x, row, row, {.residual = far}), "but residual [2, 2] is on cuda:0");
  EXPECT_REFUSED(cross_entropy(far, labels),
                 "cross_entropy: input [2, 2] is on cuda:0, but target [2] is on cpu");
  EXPECT_REFUSED(nll_loss(x, labels, {.weight = far_row}),
                 "nll_loss: input [2, 2] is on cpu, but weight [2] is on cuda:0");
  EXPECT_REFUSED(mse_loss(x, far), "mse_loss: input [2, 2] is on cpu, but target [2, 2] is on cuda:0");
  EXPECT_REFUSED(binary_cross_entropy_with_logits(x, x, {.pos_weight = far_row}),
                 "but pos_weight [2] is on cuda:0");
}

TEST(DeviceErrors, NothingFallsBackToTheCpu) {
  const Device absent = Device::cuda(99);
  std::array<float, 4> buffer{};
  const Tensor x = from_blob(buffer.data(), {1, 1, 2, 2}, {.device = absent});
  EXPECT_REFUSED(ones({2}).to(absent), "cuda:99");
  EXPECT_REFUSED(describe(absent), "cuda:99");
  EXPECT_REFUSED(x.to(Device::cpu()), "cuda:99");
  EXPECT_REFUSED(x * 2, "cuda:99");
  EXPECT_REFUSED(x.sum(), "cuda:99");
  EXPECT_REFUSED(conv2d(x, x), "cuda:99");
}

}  // namespace
}  // namespace wick::test
