// Products of tiles. They are too small to pay for the panel product's tables, so they have a kernel of their
// own. Float64, and CPUs without AVX2, take gemm().
#pragma once

#include "wick/ops/cpu/panel_product.h"
#include "wick/ops/cpu/upcoming.h"

namespace wick::cpu {

/// Where a product goes: it is written to the rows of `tile` from `first_row` on, or added to them.
template <class T>
struct TileOut {
  const Tile<T>& tile;
  bool accumulate = false;
  int64_t first_row = 0;
};

/// The right side b of several products. If its words are pairs, both sides are rounded to bfloat16.
template <class T>
class RightSide {
 public:
  // It may go on reading the tile, whose padding must be zeros.
  void set(const Tile<T>& b, Words words);
  void set_transpose(const Tile<T>& transpose, Words words);

  /// a b.
  void multiply(const Tile<T>& a, const TileOut<T>& out, Upcoming& upcoming) const {
    multiply(a, false, out, upcoming);
  }
  /// a' b.
  void multiply_transpose(const Tile<T>& a, const TileOut<T>& out, Upcoming& upcoming) const {
    multiply(a, true, out, upcoming);
  }

 private:
  void multiply(const Tile<T>& a, bool transposes_a, const TileOut<T>& out, Upcoming& upcoming) const;

  const Tile<T>* source_ = nullptr;
  bool is_transposed_ = false;
  Words words_ = Words::floats;
  /// The panel that starts at column j lies at `panels_ + j * room_for_lines_`. Null without panels.
  const float* panels_ = nullptr;
  int64_t room_for_lines_ = 0;
  Tile<float> packed_;
};

}  // namespace wick::cpu
