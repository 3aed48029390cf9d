// A copy goes tile by tile. A tile's columns are neighbours in the target. If the source lies another way,
// its rows are neighbours in the source, so both sides use whole cache lines.
#include "wick/tensor/cpu/strided_copy.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <span>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace {

constexpr int64_t plain_tile_size = 8192;
constexpr int64_t transposed_side = 32;
constexpr int64_t transposed_tile_size = transposed_side * transposed_side;
/// A loop of fewer elements costs more to start than to run.
constexpr int64_t shortest_loop = 8;

/// A dimension, with its strides in the target and in the source, in bytes.
struct Axis {
  int64_t size = 1;
  int64_t to = 0;
  int64_t from = 0;
};

/// How far apart neighbours are in the source. A broadcast axis has no claim to be read first.
int64_t source_distance(const Axis& axis) { return axis.from == 0 ? INT64_MAX : std::abs(axis.from); }

template <int64_t bytes>
void copy_rows(std::byte* to, const std::byte* from, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row) {
    std::byte* const out = to + row * rows.to;
    const std::byte* const in = from + row * rows.from;
    if (columns.to == bytes && columns.from == bytes) {
      std::memmove(out, in, columns.size * bytes);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.size; ++i)
        std::memmove(out + i * columns.to, in + i * columns.from, bytes);
    }
  }
}

template <int64_t bytes>
void copy_tile(std::byte* to, const std::byte* from, Axis rows, Axis columns, bool transposes) {
  if (columns.size < shortest_loop && rows.size > columns.size)
    return copy_rows<bytes>(to, from, columns, rows);
  if (!transposes || rows.size < shortest_loop) return copy_rows<bytes>(to, from, rows, columns);
  // Lines that are a power of two apart evict each other, so each is read only once, into a buffer.
  alignas(64) std::array<std::byte, transposed_tile_size * bytes> buffer;
  const int64_t line = rows.size * bytes;
  copy_rows<bytes>(buffer.data(), from, {columns.size, line, columns.from}, {rows.size, bytes, rows.from});
  copy_rows<bytes>(to, buffer.data(), {rows.size, rows.to, bytes}, {columns.size, columns.to, line});
}

auto tile_copier(int64_t bytes) {
  switch (bytes) {
    case 1: return &copy_tile<1>;
    case 2: return &copy_tile<2>;
    case 4: return &copy_tile<4>;
    default: return &copy_tile<8>;
  }
}

/// There is room for two axes of size 1 in front, so that any tensor has rows and columns.
using Axes = std::array<Axis, max_rank + 2>;

/// Fills `room` with the fewest axes that visit both tensors in the target's order.
std::span<Axis> merge_axes(const Tensor& target, const Tensor& source, Axes& room) {
  const int64_t bytes = element_size(target.dtype());
  size_t count = 2;
  for (const int64_t d : dim_order(target)) {
    const Axis axis{target.shape()[d], target.strides()[d] * bytes, source.strides()[d] * bytes};
    if (axis.size == 1) continue;
    Axis& last = room[count - 1];
    if (last.to == axis.size * axis.to && last.from == axis.size * axis.from) {
      last = {last.size * axis.size, axis.to, axis.from};
    } else {
      room[count++] = axis;
    }
  }
  return std::span(room).first(count);
}

}  // namespace

void strided_copy(const Tensor& target, const Tensor& source) {
  if (target.numel() == 0) return;
  Axes room;
  const std::span<Axis> axes = merge_axes(target, source, room);
  const size_t down = axes.size() - 2;
  const size_t across = axes.size() - 1;
  const auto nearest = std::ranges::min_element(axes.first(across), {}, source_distance);
  const bool transposes = source_distance(*nearest) < std::abs(axes[across].from);
  if (transposes) std::rotate(nearest, nearest + 1, axes.end() - 1);

  const Axis rows = axes[down];
  const Axis columns = axes[across];
  const int64_t tile_size = transposes ? transposed_tile_size : plain_tile_size;
  const int64_t width =
      std::min(columns.size, transposes ? std::max(transposed_side, tile_size / rows.size) : tile_size);
  const int64_t height = std::min(rows.size, tile_size / width);
  // From here on the axes count tiles.
  axes[down] = {ceil_div(rows.size, height), rows.to * height, rows.from * height};
  axes[across] = {ceil_div(columns.size, width), columns.to * width, columns.from * width};
  int64_t tiles = 1;
  for (const Axis& axis : axes) tiles *= axis.size;

  const auto copy = tile_copier(element_size(target.dtype()));
  auto* const to = elements<std::byte>(target);
  const auto* const from = elements<std::byte>(source);
  parallel_for(tiles, height * width, [&](int64_t first, int64_t last) {
    std::array<int64_t, std::tuple_size_v<Axes>> index{};
    int64_t rest = first;
    for (size_t d = across; rest > 0; rest /= axes[d--].size) index[d] = rest % axes[d].size;
    for (int64_t tile = first; tile < last; ++tile) {
      int64_t to_offset = 0;
      int64_t from_offset = 0;
      for (size_t d = 0; d < axes.size(); ++d) {
        to_offset += index[d] * axes[d].to;
        from_offset += index[d] * axes[d].from;
      }
      copy(to + to_offset, from + from_offset,
           {std::min(height, rows.size - index[down] * height), rows.to, rows.from},
           {std::min(width, columns.size - index[across] * width), columns.to, columns.from}, transposes);
      for (size_t d = across; d > 0 && ++index[d] == axes[d].size; --d) index[d] = 0;
    }
  });
}

}  // namespace wick::cpu
