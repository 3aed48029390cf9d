// A model, its batches and the assertions that the tests of data-parallel training share.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <source_location>

#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "wick/dist/data_parallel.h"
#include "wick/dist/distributed_optimizer.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/linear.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/creation.h"

namespace wick::test {

struct Job {
  int64_t ranks;
  bool is_on_gpu = false;
};
/// "cpu_3" or "cuda_2".
std::ostream& operator<<(std::ostream& stream, const Job& job);
/// A job of each size on the CPU, and then on GPUs, as far as this build and machine can run them.
std::vector<Job> jobs(const std::vector<int64_t>& cpu_sizes, const std::vector<int64_t>& gpu_sizes);

struct JobSuite : testing::TestWithParam<Job> {
  static void launch(const RankBody& body);
};

/// float64 where there is one.
TensorOptions reals(const dist::World& world);

/// Small enough to give most layers a bucket of their own.
inline constexpr dist::DataParallelOptions tiny_buckets{.bucket_cap_mb = 4e-4, .first_bucket_cap_mb = 2e-4};
inline constexpr optim::SGDOptions with_decay{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1};

/// The head is made first and the block is used twice, so gradients are ready in an order of their own.
struct Net : nn::Module {
  Net(const dist::World& world, bool has_norm, uint64_t seed = 0);
  Tensor forward(const Tensor& x, bool uses_extra = true);

  bool has_norm;
  nn::Linear& head = add("head", nn::Linear(4, 3));
  nn::Conv2d& stem = add("stem", nn::Conv2d(2, 4, 3));
  nn::Conv2d& block = add("block", nn::Conv2d(4, 4, 3, {.padding = 1, .bias = false}));
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(4, {.affine = has_norm}));
  nn::Linear& extra = add("extra", nn::Linear(4, 4));
};

struct Samples {
  Tensor x;
  Tensor y;
};
/// The samples of one rank in one step, or of all ranks together.
Samples part_of(const dist::World& world, int64_t step, int64_t rank);
Samples joined(const dist::World& world, int64_t step);

/// This rank's loss in one step.
Tensor own_loss(dist::DataParallel<Net>& model, const dist::World& world, int64_t step,
                bool uses_extra = true);
/// The mean of all ranks' losses, found without them. Only `extra_rank`, if it is given, uses that layer.
Tensor mean_loss(Net& net, const dist::World& world, int64_t step, std::optional<int64_t> extra_rank = {});

/// Those that are defined.
StateDict gradients(const nn::Module& module);
void expect_all_close(const StateDict& actual, const StateDict& expected,
                      std::source_location where = std::source_location::current());
void expect_all_same(const StateDict& actual, const StateDict& expected,
                     std::source_location where = std::source_location::current());
void expect_same_on_all_ranks(const dist::World& world, const StateDict& tensors,
                              std::source_location where = std::source_location::current());
/// The gradients are those of `reference`, with the same bits on every rank.
void expect_reduced(const dist::World& world, const nn::Module& module, const nn::Module& reference,
                    std::source_location where = std::source_location::current());

}  // namespace wick::test
