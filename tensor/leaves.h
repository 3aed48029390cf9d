// The tensors that were made to need a gradient, and who has taken charge of each. With that, a module can
// tell that one of its members would never be trained.
#pragma once

#include <functional>

#include "wick/tensor/tensor.h"

namespace wick {

/// A rising serial number. Each leaf and each module takes one, which tells which of two is older.
uint64_t next_birth();

/// Notes a new leaf, or the result of one op on a new leaf, which people often mistake for a leaf.
void note_leaf(const Tensor& leaf);
/// A module has the leaf as a parameter.
void note_parameter(const Tensor& leaf);
/// An optimiser was given the leaf.
void note_optimised(const Tensor& leaf);
bool is_optimised(const Tensor& leaf);
/// A user's optimiser never calls note_optimised(), so every optimiser registers a function that does.
void add_optimiser(const void* optimiser, std::function<void()> note_its_leaves);
void remove_optimiser(const void* optimiser);
/// Calls only the functions that this thread registered, since another thread's optimiser may be half made.
/// For the same reason, an optimiser's constructor must not call this.
void ask_optimisers();
/// Whether the leaf is loose, which means that neither a module nor an optimiser has it.
bool is_loose(const Tensor& leaf);

/// The loose leaves whose numbers from next_birth() lie between these two.
std::vector<Tensor> loose_leaves(uint64_t after, uint64_t before);

}  // namespace wick
