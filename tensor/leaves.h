// The tensors that were made to need a gradient, and who has taken charge of each. With that, a module can
// tell that one of its members would never be trained.
#pragma once

#include <functional>

#include "wick/tensor/tensor.h"

namespace wick {

/// A number above all that it gave before. Leaves and modules take one, which tells the older of two.
uint64_t next_birth();

/// It may also be what one op made of a new leaf, which people take for a leaf.
void note_leaf(const Tensor& leaf);
/// A module has the leaf as a parameter.
void note_parameter(const Tensor& leaf);
/// An optimiser was given the leaf.
void note_optimised(const Tensor& leaf);
bool is_optimised(const Tensor& leaf);
/// A user's optimiser tells nobody of its leaves, so each optimiser leaves a function that notes them.
void add_optimiser(const void* optimiser, std::function<void()> note_its_leaves);
void remove_optimiser(const void* optimiser);
/// Calls the functions that this thread left. Another's optimiser may be half made, and so may one whose
/// constructor is calling.
void ask_optimisers();
/// Whether neither a module nor an optimiser has it.
bool is_loose(const Tensor& leaf);

/// The loose ones that were born between two others.
std::vector<Tensor> loose_leaves(uint64_t after, uint64_t before);

}  // namespace wick
