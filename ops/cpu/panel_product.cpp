#include "wick/ops/cpu/panel_product.h"

#include <utility>
#include <vector>

#include "wick/ops/cpu/panel_tiles.h"
#include "wick/ops/cpu/register_epilogue.h"

namespace wick::cpu {
namespace {

using namespace panel;

/// So many panels, of `columns` each.
class Stripe {
 public:
  Stripe(const Plan& plan, int64_t panels, int64_t columns)
      : panels_(panels),
        last_lanes_((columns - 1) % vector_lanes() + 1),
        kernels_(tile_kernels(plan.product.b.words, ceil_div(columns, vector_lanes()),
                              plan.epilogue != nullptr)) {}

  int64_t tiles_in(int64_t rows) const { return ceil_div(rows, std::ssize(kernels_)) * panels_; }

  /// Tiles have nearly one height, since a low one has too few sums to hide the latency of adding.
  void multiply(Plan& plan, const Operands& first, int64_t first_row, int64_t rows) const {
    const int64_t tiles = ceil_div(rows, std::ssize(kernels_));
    const int64_t low = rows / tiles;
    const int64_t middle = first_row + (rows - low * tiles) * (low + 1);
    if (middle > first_row) kernels_[low](plan, {first, first_row, middle, panels_, last_lanes_});
    kernels_[low - 1](plan, {first, middle, first_row + rows, panels_, last_lanes_});
  }

 private:
  int64_t panels_;
  int64_t last_lanes_;
  TileKernels kernels_;
};

constexpr int64_t word = sizeof(float);

/// Cuts the stretches so that each row of an Ahead has a leg to itself, as far as that pays.
void plan_legs(Plan& plan, int64_t tiles) {
  constexpr int64_t shortest_leg = 16;
  const PanelProduct& product = plan.product;
  int64_t lines = 0;
  for (const Stretch& stretch : product.stretches) lines += stretch.depth * tiles;
  std::array<Ahead, 2> wanted;
  int64_t count = 0;
  int64_t rows = 1;
  for (const Ahead& ahead : product.ahead) {
    if (ahead.bytes <= 0 || ahead.rows <= 0) continue;
    wanted[count++] = ahead;
    rows = std::max(rows, ahead.rows);
  }
  // An address that is not mapped would cost a walk of the page tables each time.
  if (count == 0) wanted[count++] = Ahead(&plan, 0);
  const int64_t longest = std::max(lines / (rows * count), shortest_leg);
  thread_local std::vector<Leg> kept;
  std::vector<Leg>& legs = kept;
  legs.clear();
  int64_t reached = 0;
  for (const auto& [a, b, depth] : product.stretches) {
    const int64_t pieces = depth <= longest ? 1 : ceil_div(depth, longest);
    for (int64_t begin = 0, index = 1; begin < depth; ++index) {
      const int64_t end = index == pieces ? depth : depth * index / pieces;
      const int64_t last = std::exchange(reached, a * word + end * plan.a_step);
      legs.push_back({reached - last, (end - begin) * plan.a_step, b + begin});
      begin = end;
    }
  }
  plan.legs = legs;
  for (int64_t i = 0; i < count; ++i) {
    plan.fetches[i] = Fetch(wanted[i], tiles * std::ssize(legs) / count, lines / count);
    plan.fetches[i].next = &plan.fetches[count - 1 - i];
  }
  plan.fetch = plan.fetches.data();
}

void run(Plan plan) {
  const PanelProduct& product = plan.product;
  const int64_t rows = std::ssize(product.a_rows);
  if (rows == 0 || (product.stretches.empty() && product.accumulate && product.bias == nullptr)) return;
  const int64_t element = product.c_dtype == DType::float32 ? word : word / 2;
  const auto step = [&](int64_t a, int64_t b, int64_t c, int64_t bias) {
    return Operands{static_cast<uintptr_t>(a * word), static_cast<uintptr_t>(b * word),
                    static_cast<uintptr_t>(c * element),
                    static_cast<uintptr_t>(product.bias == nullptr ? 0 : bias * word)};
  };
  const auto over_panels = [&](int64_t count) {
    return step(count * product.a_panel_step, count * product.b.stride, count * product.b.width,
                count * product.b.width);
  };
  plan.a_step = product.a_step * word;
  plan.panel_step = over_panels(1);
  const bool is_ragged = product.b.missing > 0 && product.b.count > 1;
  const Stripe last(plan, is_ragged ? 1 : product.b.count, product.b.width - product.b.missing);
  const Stripe full = is_ragged ? Stripe(plan, product.b.count - 1, product.b.width) : last;
  plan_legs(plan, (last.tiles_in(rows) + (is_ragged ? full.tiles_in(rows) : 0)) * product.batch.count);

  Operands first{reinterpret_cast<uintptr_t>(product.a), reinterpret_cast<uintptr_t>(product.b.data),
                 reinterpret_cast<uintptr_t>(product.c), reinterpret_cast<uintptr_t>(product.bias)};
  for (int64_t index = 0; index < product.batch.count; ++index) {
    // Both heights of tile divide this, and the rows are still in the cache for the last panel.
    constexpr int64_t band = 24;
    for (int64_t row = 0; row < rows;) {
      const int64_t count = !is_ragged || rows - row < 2 * band ? rows - row : band;
      full.multiply(plan, first, row, count);
      if (is_ragged) last.multiply(plan, over_panels(product.b.count - 1) += first, row, count);
      row += count;
    }
    first += step(product.batch.a, product.batch.b, product.batch.c, 0);
  }
}

}  // namespace

Words words_for(DType dtype) {
  return dtype == DType::bfloat16 && supports(Feature::avx512_bf16) ? Words::bfloat16_pairs : Words::floats;
}

int64_t panel_width(int64_t columns) {
  if (!supports(Feature::avx2)) return 0;
  if (!supports(Feature::avx512)) return columns % 16 == 0 ? 16 : 0;
  for (const int64_t width : {64, 48, 32}) {
    if (columns % width == 0) return width;
  }
  return 0;
}

int64_t most_panel_width() { return supports(Feature::avx512) ? 64 : 16; }

PanelColumns::PanelColumns(int64_t columns, int64_t groups)
    : width(groups > 1 ? columns / groups
                       : line_words(ceil_div(columns, ceil_div(columns, most_panel_width())))),
      count(ceil_div(columns, width)),
      missing(count * width - columns) {}

void multiply(const PanelProduct& product) { run({product}); }

void multiply(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel, int64_t column) {
  run({product, &epilogue, pixel, column});
}

}  // namespace wick::cpu
