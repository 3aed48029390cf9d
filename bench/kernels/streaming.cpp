// The ops whose speed is that of memory: one row or more for each family of Wick's own GPU kernels.
// Also ops on a single element, whose time is all overhead.
#include <memory>

#include "rows.h"
#include "wick/ops/batch_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/dropout.h"
#include "wick/ops/index.h"
#include "wick/ops/loss.h"
#include "wick/ops/pool.h"
#include "wick/ops/relu.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"
#include "wick/optim/adam.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/random.h"

namespace wick::bench {
namespace {

/// An op with its inputs in place.
struct Op {
  std::function<Tensor()> forward;
  /// Those that get a gradient.
  std::vector<Tensor> inputs;
  /// What the backward pass reads besides the gradient, if it is as large as the first input.
  bool rereads = false;
};

double bytes_of(const Tensor& tensor) {
  return static_cast<double>(tensor.numel() * element_size(tensor.dtype()));
}

/// Adds a row for each direction.
void add(std::vector<Row>& rows, const std::string& name, Kind kind,
         const std::function<Op(const Place&)>& make) {
  for (const bool backward : {false, true}) {
    rows.push_back({name + (backward ? "/backward" : "/forward"), kind, [=](const Place& place) -> Work {
                      const Op op = make(place);
                      const Tensor y = op.forward();
                      double bytes = bytes_of(y);
                      for (const Tensor& input : op.inputs) bytes += bytes_of(input);
                      if (!backward) return {op.forward, bytes, op.inputs[0].shape()};
                      return {backward_of(place, y, op.inputs),
                              bytes + (op.rereads ? bytes_of(op.inputs[0]) : 0), op.inputs[0].shape()};
                    }});
  }
}

/// ResNet-50's activations.
Tensor images(const Place& place, int64_t channels, int64_t side) {
  return place.random({place.batch(256, 16), channels, side, side}, true);
}

/// On a GPU they are several times the size of its cache.
Tensor logits(const Place& place) { return place.random({place.batch(131072, 1024), 1000}, true); }

Op normalisation(const Place& place, int64_t channels, int64_t side, bool fused) {
  const Tensor x = images(place, channels, side);
  const Tensor mean = zeros({channels}, {.device = place.device});
  const Tensor var = ones_like(mean);
  const BatchNormFuncOptions options{.weight = ones_like(mean).requires_grad_(),
                                     .bias = zeros_like(mean).requires_grad_(),
                                     .training = true,
                                     .residual = fused ? images(place, channels, side) : Tensor()};
  Op op{[=] { return batch_norm(x, mean, var, options, fused ? Activation::relu : Activation::none); },
        {x, options.weight, options.bias},
        true};
  if (fused) op.inputs.push_back(options.residual);
  return op;
}

Op of_one(const Tensor& x, const std::function<Tensor(const Tensor&)>& function, bool rereads = false) {
  return {[=] { return function(x); }, {x}, rereads};
}

/// Adds the row of an op that reads a matrix and writes next to nothing.
void add_reading(std::vector<Row>& rows, const std::string& name, void (*op)(const Tensor&)) {
  rows.push_back({name + "/forward", Kind::streaming, [=](const Place& place) -> Work {
                    const Tensor x = logits(place).detach();
                    return {[=] { op(x); }, bytes_of(x), x.shape()};
                  }});
}

/// About as many tensors and elements as ResNet-18 has. Each has `states` float32 tensors beside it, and in
/// bfloat16 one more for what rounding lost.
template <class Optimizer, class Options>
Work step(const Place& place, const Options& options, int states) {
  std::vector<Tensor> parameters(64);
  if (place.dtype == DType::bfloat16) ++states;
  double bytes = 0;
  for (Tensor& parameter : parameters) {
    parameter = place.random({175'000}, true);
    parameter.set_grad(place.random(parameter.shape()));
    bytes += 3 * bytes_of(parameter) + static_cast<double>(parameter.numel() * states * 2 * sizeof(float));
  }
  return {[optimizer = std::make_shared<Optimizer>(parameters, options)] { optimizer->step(); },
          bytes,
          {std::ssize(parameters), parameters[0].numel()}};
}

}  // namespace

std::vector<Row> streaming_rows() {
  std::vector<Row> rows;
  add(rows, "batch_norm/64x56x56", Kind::with_cudnn,
      [](const Place& place) { return normalisation(place, 64, 56, false); });
  add(rows, "batch_norm/2048x7x7", Kind::with_cudnn,
      [](const Place& place) { return normalisation(place, 2048, 7, false); });
  add(rows, "batch_norm_add_relu/512x28x28", Kind::with_cudnn,
      [](const Place& place) { return normalisation(place, 512, 28, true); });
  add(rows, "max_pool/3x3_by_2", Kind::with_cudnn, [](const Place& place) {
    return of_one(images(place, 64, 112),
                  [](const Tensor& x) { return max_pool2d(x, 3, {.stride = 2, .padding = 1}); });
  });
  add(rows, "max_pool/2x2_by_2", Kind::with_cudnn, [](const Place& place) {
    return of_one(place.random({place.batch(32, 8), 512, 90, 90}, true),
                  [](const Tensor& x) { return max_pool2d(x, 2); });
  });
  add(rows, "avg_pool/7x7", Kind::with_cudnn, [](const Place& place) {
    return of_one(images(place, 2048, 7), [](const Tensor& x) { return avg_pool2d(x, 7); });
  });
  add(rows, "softmax/1000", Kind::with_cudnn, [](const Place& place) {
    return of_one(logits(place), [](const Tensor& x) { return softmax(x, 1); }, true);
  });
  add(rows, "cross_entropy/1000", Kind::streaming, [](const Place& place) {
    const Tensor scores = logits(place);
    const Tensor labels = randint(0, scores.size(1), {scores.size(0)}, {.device = place.device});
    return of_one(scores, [=](const Tensor& x) { return cross_entropy(x, labels); }, true);
  });
  add(rows, "dropout/64x56x56", Kind::streaming, [](const Place& place) {
    return of_one(images(place, 64, 56), [](const Tensor& x) { return dropout(x); });
  });
  add(rows, "relu/64x56x56", Kind::streaming, [](const Place& place) {
    return of_one(images(place, 64, 56), [](const Tensor& x) { return relu(x); });
  });
  add(rows, "silu/64x56x56", Kind::streaming, [](const Place& place) {
    return of_one(images(place, 64, 56), [](const Tensor& x) { return silu(x); }, true);
  });
  add(rows, "cast/64x56x56", Kind::streaming, [](const Place& place) {
    const DType other = place.dtype == DType::float32 ? DType::bfloat16 : DType::float32;
    return of_one(images(place, 64, 56), [=](const Tensor& x) { return x.to(other); });
  });
  add(rows, "scale_channels/64x56x56", Kind::streaming, [](const Place& place) {
    const Tensor scale = place.random({64, 1, 1});
    return of_one(images(place, 64, 56), [=](const Tensor& x) { return x * scale; });
  });
  add(rows, "index_select/1000", Kind::streaming, [](const Place& place) {
    const Tensor table = logits(place);
    const Tensor index = randint(0, table.size(0), {table.size(0)}, {.device = place.device});
    return of_one(table, [=](const Tensor& x) { return index_select(x, 0, index); });
  });
  add_reading(rows, "sum/rows", [](const Tensor& x) { x.sum(1); });
  add_reading(rows, "sum/columns", [](const Tensor& x) { x.sum(0); });
  add_reading(rows, "topk/5", [](const Tensor& x) { x.topk(5); });
  rows.push_back({"randn/1000/forward", Kind::streaming, [](const Place& place) -> Work {
                    const Tensor x = logits(place);
                    return {[=] { place.random(x.shape()); }, bytes_of(x), x.shape()};
                  }});
  add(rows, "overhead/100_products", Kind::streaming, [](const Place& place) {
    return of_one(place.random({1}, true), [](Tensor x) {
      for (int i = 0; i < 100; ++i) x = x * 1.01;
      return x;
    });
  });
  rows.push_back({"sgd/nesterov/step", Kind::streaming, [](const Place& place) {
                    return step<optim::SGD>(place, optim::SGDOptions{.momentum = 0.9, .nesterov = true}, 1);
                  }});
  rows.push_back({"adam/default/step", Kind::streaming,
                  [](const Place& place) { return step<optim::Adam>(place, optim::AdamOptions{}, 2); }});
  return rows;
}

}  // namespace wick::bench
