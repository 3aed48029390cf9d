// The bfloat16 copy of a float32 weight on a GPU. An optimiser writes it while it updates the weight, which
// spares Autocast a cast in every step. It serves only until anything else touches the weight's memory.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// The copy if it is up to date, or else nothing. Asking makes the weight's next update write one.
Tensor find_rounded_copy(const Tensor& weight);

/// Where the coming update of the dense `weight` must write its copy, in the weight's order in memory.
/// Nothing if none is wanted.
Tensor begin_rounded_copy(const Tensor& weight);
/// Call it once that update has been queued.
void finish_rounded_copy(const Tensor& weight);

/// As borrow_address(), for work that only reads the weight, so a copy that is up to date stays so.
const void* borrow_address_to_read(const Tensor& weight);

/// Call it when queued work may have been dropped, since that work may have included writing a copy.
void outdate_rounded_copies();

}  // namespace wick
