#include "wick/train/capacity.h"

#include <algorithm>

#include "wick/dist/host_collectives.h"
#include "wick/nn/models/create.h"
#include "wick/ops/cpu/onednn.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/memory.h"

namespace wick::training {
namespace {

/// Every model that takes a larger side takes this one too.
constexpr int64_t most_trial_side = 224;

int64_t bytes_per_image(std::string_view name, nn::models::Model& net, const Flags& flags) {
  const int64_t side = net.image_size();
  const int64_t small_side = std::min(side, most_trial_side);
  // A model whose sides go in steps may take none but its own.
  std::unique_ptr<nn::models::Model> smaller;
  if (small_side < side && nn::models::info(name).size_step > 1) {
    smaller = nn::models::create(name, 2, {.image_size = small_side});
    smaller->to(flags.dtype());
    smaller->to(flags.device());
  }
  nn::Layer& tried = smaller ? *smaller : net;
  const auto bytes_for = [&](int64_t count) {
    const Tensor scores = tried(zeros({count, 3, small_side, small_side}, {flags.dtype(), flags.device()}));
    return memory_stats(flags.device()).allocated;
  };
  const bool was_training = tried.is_training();
  tried.eval();
  const int64_t one = bytes_for(1);
  const int64_t each = bytes_for(2) - one;
  tried.train(was_training);
  return std::max<int64_t>(1, each * side * side / (small_side * small_side));
}

/// Intel's cores multiply bfloat16 no faster than float32, but for their matrix units.
bool cpu_multiplies_bfloat16_faster() {
#ifdef __x86_64__
  return cpu::onednn::uses_amx() ||
         (cpu::supports(cpu::Feature::avx512_bf16) && __builtin_cpu_is("amd") != 0);
#else
  return false;
#endif
}

}  // namespace

TrainingMemory training_memory(std::string_view name, nn::models::Model& net, const Flags& flags) {
  const Device device = flags.device();
  int64_t room = device.is_cuda() ? cuda::total_memory(device) : memory_limit() / flags.world.local_size();
  for (const Tensor& weight : net.parameters()) room -= 4 * weight.numel() * element_size(weight.dtype());
  room = dist::reduce_over_ranks(flags.world, {room}, dist::ReduceOp::min).front();
  if (room <= 0) fail("--model", "{}'s weights and their optimiser need more memory than there is", name);
  const int64_t each = bytes_per_image(name, net, flags);
  return {dist::reduce_over_ranks(flags.world, {each}, dist::ReduceOp::max).front(), room};
}

bool is_bfloat16_faster(Device device) {
  return device.is_cuda() ? cuda::has_bfloat16(device) : cpu_multiplies_bfloat16_faster();
}

}  // namespace wick::training
