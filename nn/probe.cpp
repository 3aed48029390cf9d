#include "wick/nn/probe.h"

#include <utility>

#include "wick/nn/repr.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/random.h"

namespace wick::nn {
namespace {

/// The random state as initialisation alone has left it; undefined outside a probe.
thread_local Tensor initialisation_state;

}  // namespace

Tensor probe(Layer& layer, const Tensor& sample) {
  const NoGrad no_grad;
  const Autocast full_precision(false);
  const Tensor outer_state = std::exchange(initialisation_state, get_rng_state());
  const auto finish = [&] { set_rng_state(std::exchange(initialisation_state, outer_state)); };
  Tensor output;
  try {
    output = layer(sample);
  } catch (...) {
    finish();
    throw;
  }
  finish();
  return output;
}

bool is_probing() { return initialisation_state.defined(); }

void build_for(Layer& layer, const Tensor& x, int64_t dim,
               const std::function<void(int64_t size, DType dtype)>& build) {
  const std::string name = repr::type_name(layer);
  if (!is_probing()) fail_not_inferred(name);
  check_floating(name, {"input", x});
  if (x.dim() < 2)
    fail(name, "input {} has no size to infer: it needs a dimension besides the batch", x.shape());
  set_rng_state(initialisation_state);
  build(x.size(dim), x.dtype());
  initialisation_state = get_rng_state();
  layer.to(x.device());
}

void fail_not_inferred(std::string_view op, std::string_view layer) {
  fail(op,
       "{} was given nn::infer, but its input size was never inferred: state the size, or put it in a "
       "Sequential that starts with an nn::Input",
       layer);
}

}  // namespace wick::nn
