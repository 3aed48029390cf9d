// The kernels of a panel product, each for one shape of tile in registers, and the plan that they follow.
#pragma once

#include "wick/ops/cpu/folded_epilogue.h"
#include "wick/ops/cpu/panel_product.h"

namespace wick::cpu::panel {

// Whatever a tile does beside its multiply-adds takes their place in the processor's window, and 100
// instructions cost a shallow tile 5%. So all that can be is worked out beforehand, in bytes.

/// A stretch or a part of one. It reads the `length` bytes of each row that end `advance` beyond the last
/// leg's end, and the panel from `line` on.
struct Leg {
  int64_t advance;
  int64_t length;
  int64_t line;
};

/// The fetching of an Ahead. Its address moves on by `step` with each line of the sum.
struct Fetch {
  Fetch() = default;
  /// It is spread over so many `legs`, which have so many `lines` in all.
  Fetch(const Ahead& ahead, int64_t legs, int64_t lines)
      : address(ahead.address),
        row(ahead.address),
        row_stride(ahead.row_stride),
        rows_left(ahead.rows),
        row_legs(std::max<int64_t>(legs / ahead.rows, 1)),
        legs_left(row_legs),
        step(std::min<int64_t>(ceil_div(ahead.bytes * legs, std::max<int64_t>(row_legs * lines, 1)), 64)) {}

  [[gnu::always_inline]] void end_leg(uintptr_t reached) {
    address = reached;
    if (--legs_left > 0) [[likely]]
      return;
    legs_left = row_legs;
    if (--rows_left > 0) {
      row += row_stride;
    } else {
      step = 0;
    }
    address = row;
  }

  uintptr_t address = 0;
  uintptr_t row = 0;
  int64_t row_stride = 0;
  int64_t rows_left = 0;
  int64_t row_legs = 0;
  int64_t legs_left = 0;
  int64_t step = 0;
  /// Fetches take turns, a leg each, since the registers hold only one.
  Fetch* next = nullptr;
};

/// Where a panel's operands start, or how far they move on.
struct Operands {
  Operands& operator+=(const Operands& step) {
    a += step.a;
    b += step.b;
    c += step.c;
    bias += step.bias;
    return *this;
  }

  uintptr_t a;
  uintptr_t b;
  uintptr_t c;
  uintptr_t bias;
};

/// What is the same for all the tiles of a product, or passes from one to the next.
struct Plan {
  const PanelProduct& product;
  /// If there is one, the product starts at this pixel and column of its result.
  const FoldedEpilogue* epilogue = nullptr;
  int64_t pixel = 0;
  int64_t column = 0;
  std::span<const Leg> legs{};
  int64_t a_step = 0;
  Operands panel_step{};
  std::array<Fetch, 2> fetches{};
  Fetch* fetch = nullptr;
};

/// Tiles of one height and one width. The last vector of each has `last_lanes` columns.
struct Tiles {
  Operands first;
  int64_t first_row;
  int64_t end_row;
  int64_t panels;
  int64_t last_lanes;
};

using TileKernel = void (*)(Plan&, const Tiles&);

/// The kernels for one number of vectors, indexed by their rows less one.
using TileKernels = std::span<const TileKernel>;

TileKernels tile_kernels(Words words, int64_t vectors, bool has_epilogue);

}  // namespace wick::cpu::panel
