// The matrix product under Wick's own convolutions and linear layers. Its left side is read where it lies,
// through tables of offsets; its right side is packed in panels (see panels.h).
#pragma once

#include <array>
#include <span>

#include "wick/tensor/dtype.h"

namespace wick::cpu {

/// What the 32-bit words of both sides hold. A pair is two neighbours along the sum.
enum class Words : uint8_t { floats, bfloat16_pairs };

/// The words are pairs for bfloat16 on a CPU that multiplies pairs, and otherwise floats.
Words words_for(DType dtype);

/// The widest fast panel that divides `columns`, or 0 if none does or the CPU lacks AVX2.
int64_t panel_width(int64_t columns);

/// The most columns in a panel.
int64_t most_panel_width();

/// The words in each line of a panel of so many columns: whole cache lines.
constexpr int64_t line_words(int64_t columns) { return (columns + 15) / 16 * 16; }

/// Any number of columns as `count` panels of `width`, of which the last lacks `missing`.
struct PanelColumns {
  /// The panels have nearly one width, since a narrow one is slow. Several `groups` are a panel each.
  PanelColumns(int64_t columns, int64_t groups);

  /// What the last of the panels before `end` lacks.
  int64_t missing_before(int64_t end) const { return end == count ? missing : 0; }

  int64_t width;
  int64_t count;
  int64_t missing;
};

/// Room for `count` panels, `stride` words apart. Each has `width` columns, but the last lacks
/// `missing` of them. Its lines have line_words(), and packing fills the last vector up with zeros.
struct Panels {
  float* data;
  Words words;
  int64_t width;
  int64_t count = 1;
  int64_t stride = 0;
  int64_t missing = 0;
  /// The line at which packing starts.
  int64_t first_line = 0;

  Panels from_line(int64_t line) const { return {data, words, width, count, stride, missing, line}; }
  int64_t columns_in(int64_t panel) const { return panel + 1 == count ? width - missing : width; }
};

/// A stretch of the sum: `depth` words from offset `a` of each row, times as many lines from line `b`.
struct Stretch {
  int64_t a;
  int64_t b;
  int64_t depth;
};

/// Extends the last stretch if `next` carries on from it, in steps of `a_step`.
template <class Stretches>
void append(Stretches& stretches, const Stretch& next, int64_t a_step) {
  if (!stretches.empty()) {
    Stretch& last = stretches.back();
    if (last.a + last.depth * a_step == next.a && last.b + last.depth == next.b) {
      last.depth += next.depth;
      return;
    }
  }
  stretches.push_back(next);
}

/// Memory that later work needs. A product fetches it bit by bit, which hides the wait behind its arithmetic.
/// It need not be valid.
struct Ahead {
  Ahead() = default;
  template <class T>
  Ahead(const T* data, int64_t count)
      : address(reinterpret_cast<uintptr_t>(data)), bytes(count * sizeof(T)) {}

  /// This memory, `count` times over, `stride` bytes apart.
  Ahead repeated(int64_t count, int64_t stride) const {
    Ahead result = *this;
    (stride == bytes ? result.bytes : result.rows) *= count;
    result.row_stride = stride;
    return result;
  }

  Ahead piece(int64_t pieces, int64_t index) const {
    Ahead result = *this;
    if (rows > 1) {
      const int64_t first = rows * index / pieces;
      result.rows = rows * (index + 1) / pieces - first;
      result.address += first * row_stride;
    } else {
      result.bytes /= pieces;
      result.address += index * result.bytes;
    }
    return result;
  }

  uintptr_t address = 0;
  int64_t bytes = 0;
  int64_t rows = 1;
  int64_t row_stride = 0;
};

/// c = a b + bias, or that added to c.
struct PanelProduct {
  std::span<const Stretch> stretches{};

  const void* a = nullptr;
  /// Where each row starts, in words.
  std::span<const int64_t> a_rows{};
  int64_t a_step = 1;
  /// How far the rows move on from one panel to the next, where each panel is a group of channels.
  int64_t a_panel_step = 0;

  /// Its kind of words is that of `a` too.
  Panels b{};

  void* c = nullptr;
  /// Where each row starts, in elements.
  const int64_t* c_rows = nullptr;
  DType c_dtype = DType::float32;
  const float* bias = nullptr;
  bool accumulate = false;
  /// If so, the product saves itself the prefetching of each tile of `c`.
  bool c_is_cached = false;

  /// So many products in turn, with their operands so many words or elements apart.
  struct Batch {
    int64_t count = 1;
    int64_t a = 0;
    int64_t b = 0;
    int64_t c = 0;
  } batch{};

  std::array<Ahead, 2> ahead{};
};

/// The product runs on the calling thread alone.
void multiply(const PanelProduct& product);

}  // namespace wick::cpu
