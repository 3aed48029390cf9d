// Passing CPU tensors between ranks. They travel as bytes on the world's device, so a job on GPUs needs no
// Gloo and float64 arrives whole.
#pragma once

#include <string>
#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::training {

/// Every rank's `values`, stacked along a new first dimension.
Tensor gather(const dist::World& world, const Tensor& values);
/// What rank 0 gives. The others' argument is ignored.
StateDict from_rank_zero(const dist::World& world, const StateDict& state);

/// Texts without a zero byte, in any encoding, as one uint8 tensor; and back.
Tensor pack_texts(const std::vector<std::string>& texts);
std::vector<std::string> unpack_texts(const Tensor& bytes);
/// The first, or an empty one.
std::string only_text(const Tensor& bytes);

}  // namespace wick::training
