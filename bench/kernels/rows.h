// The rows of wick-bench: what each file adds, and what the program does with them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "wick/tensor/creation.h"

namespace wick::bench {

/// Where a row runs.
struct Place {
  Device device;
  DType dtype;
  /// Takes the place of every batch size, unless it is 0.
  int64_t forced_batch;

  /// A GPU gets the training script's batch, and the CPU one that it finishes soon.
  int64_t batch(int64_t on_gpu, int64_t on_cpu) const;
  /// Normal values, channels-last if they are images.
  Tensor random(const Shape& shape, bool requires_grad = false) const;
};

/// One call, and its floating-point operations or the bytes that it must at least read and write.
struct Work {
  std::function<void()> call;
  double amount;
  /// Of the first operand, for the twin.
  Shape shape;
};

enum class Kind : uint8_t {
  product,     ///< Rated in FLOP/s. A GPU also runs it in TF32.
  streaming,   ///< Rated in bytes a second.
  with_cudnn,  ///< The same, and a GPU also runs it on cuDNN.
};

struct Row {
  std::string name;
  Kind kind;
  std::function<Work(const Place&)> prepare;
  /// How often a step of its model runs it; 0 if it belongs to none.
  int64_t calls_in_a_step = 0;
};

/// Runs the backward pass from `y` to `inputs`, as often as it is called.
std::function<void()> backward_of(const Place& place, const Tensor& y, const std::vector<Tensor>& inputs);

std::vector<Row> product_rows();
std::vector<Row> streaming_rows();

}  // namespace wick::bench
