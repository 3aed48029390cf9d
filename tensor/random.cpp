#include "wick/tensor/random.h"

#include <cmath>

#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/philox.h"
#include "wick/tensor/watcher.h"

namespace wick {
namespace {

void sample_into(std::string_view op, const Tensor& target, const Distribution& distribution) {
  TensorWatcher::note(TensorWatcher::Access::draw, op);
  const Device device = target.device();
  const Tensor out = target.is_contiguous() ? target : allocate(target.shape(), target.dtype(), device);
  kernels<RandomKernels>(device).sample(distribution, next_random_key(device), out);
  if (!is_same(out, target)) copy_into(target, out);
}

Tensor unfilled(const Shape& shape, const TensorOptions& options, DType usual) {
  return allocate(shape, options.dtype.value_or(usual), options.device);
}

}  // namespace

Tensor Tensor::uniform_(double from, double to) const {
  check_floating("uniform_", {"the tensor", *this});
  if (!std::isfinite(to - from) || from > to) {
    fail("uniform_", "got the range [{}, {}), but expects finite bounds in order", from, to);
  }
  begin_in_place("uniform_", *this);
  sample_into("rand", *this, {.kind = Distribution::Kind::uniform, .shift = from, .scale = to - from});
  return *this;
}

Tensor Tensor::normal_(double mean, double std) const {
  check_floating("normal_", {"the tensor", *this});
  if (!(std >= 0)) fail("normal_", "got the deviation {}, but expects 0 or more", std);
  begin_in_place("normal_", *this);
  sample_into("randn", *this, {.kind = Distribution::Kind::normal, .shift = mean, .scale = std});
  return *this;
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  const Tensor out = unfilled(shape, options, DType::float32);
  check_floating("rand", {"the result", out});
  return finish_new(out.uniform_(), options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  const Tensor out = unfilled(shape, options, DType::float32);
  check_floating("randn", {"the result", out});
  return finish_new(out.normal_(), options);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  if (low >= high) fail("randint", "got the range [{}, {}), but expects one that is not empty", low, high);
  const Tensor out = unfilled(shape, options, DType::int64);
  check_fits("randint", low, out.dtype());
  check_fits("randint", high - 1, out.dtype());
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  sample_into("randint", out, {.kind = Distribution::Kind::integer, .low = low, .span = span});
  return finish_new(out, options);
}

Tensor randperm(int64_t n, const TensorOptions& options) {
  const Tensor out = unfilled({n}, options, DType::int64);
  if (n > 0) check_fits("randperm", n - 1, out.dtype());
  const Tensor choices = randint(0, std::numeric_limits<int64_t>::max(), {n});
  const Tensor order = arange(n);
  auto* items = order.data<int64_t>();
  const auto* choice = choices.data<int64_t>();
  for (int64_t i = 0; i < n; ++i) std::swap(items[i], items[i + choice[i] % (n - i)]);
  return finish_new(out.copy_(order), options);
}

}  // namespace wick
