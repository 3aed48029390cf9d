// The parameters and gradients that tests/fixtures/optimizers.py gives to PyTorch.
#pragma once

#include <cmath>

#include "tests/support/suite.h"
#include "wick/optim/muon.h"
#include "wick/optim/rmsprop.h"
#include "wick/wick.h"

namespace wick::test {

using Params = std::vector<Tensor>;

inline constexpr int steps = 20;
inline const Target exact{Device::cpu(), DType::float64};

inline Params make_params(const Target& target, Layout layout = Layout::row_major) {
  Params params;
  for (const Shape& shape : {Shape{2, 3, 1, 2}, Shape{5}, Shape{}}) {
    params.push_back(laid_out(target.place(pattern(shape, params.size())), layout).requires_grad_());
  }
  return params;
}

/// Muon's: a filter, which PyTorch gets as a matrix, and a tall and a wide matrix.
inline Params make_matrices(const Target& target, Layout layout = Layout::row_major) {
  Params params;
  for (const Shape& shape : {Shape{3, 2, 3, 2}, Shape{7, 2}, Shape{4, 9}}) {
    params.push_back(laid_out(target.place(pattern(shape, params.size())), layout).requires_grad_());
  }
  return params;
}

/// The second parameter misses every third step.
inline void set_grads(const Params& params, int step, Layout layout = Layout::row_major) {
  for (int i = 0; i < std::ssize(params); ++i) {
    const Target target{params[i].device(), params[i].dtype()};
    const Tensor grad = laid_out(target.place(pattern(params[i].shape(), 10 * (step + 1) + i)), layout);
    params[i].set_grad(i == 1 && step % 3 == 0 ? Tensor() : grad);
  }
}

inline Tensor joined(const Params& tensors) {
  Params rows;
  for (const Tensor& tensor : tensors) rows.push_back(tensor.detach().reshape({-1}));
  return cat(rows);
}

inline void run(optim::Optimizer& optimizer, const Params& params, int first_step, int end_step) {
  for (int step = first_step; step < end_step; ++step) {
    set_grads(params, step);
    optimizer.step();
  }
}

inline StateDict snapshot(const StateDict& state) {
  StateDict copy;
  for (const auto& [key, tensor] : state) copy.set(key, tensor.clone());
  return copy;
}

inline void expect_same_state(const StateDict& actual, const StateDict& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [key, tensor] : expected) {
    SCOPED_TRACE(key);
    expect_same(actual.at(key), tensor);
  }
}

}  // namespace wick::test
