// The product of panel_product.h for a short sum, where starting and ending a tile there would cost as much
// as its arithmetic. Tiles here are higher, and follow each other in one loop. The values are the same.
#pragma once

#include "wick/ops/cpu/folded_epilogue.h"
#include "wick/ops/cpu/panel_product.h"

namespace wick::cpu {

/// Whether multiply_short() takes so many rows and terms, on this CPU.
bool is_short_product(int64_t rows, int64_t depth);

/// The product is one panel of floats, whose lines are used in turn. It writes the epilogue's result from
/// `pixel` and `column` on or, if there is none, `c`. An epilogue must fit the registers.
void multiply_short(const PanelProduct& product, const FoldedEpilogue* epilogue, int64_t pixel,
                    int64_t column);

/// These two are for a product of one stretch, from the start of both sides, that writes `c` in bfloat16.
bool is_short_in_pairs(const PanelProduct& product);
void multiply_short_in_pairs(const PanelProduct& product);

}  // namespace wick::cpu
