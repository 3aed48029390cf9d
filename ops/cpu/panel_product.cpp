#include "wick/ops/cpu/panel_product.h"

#include <utility>
#include <vector>

#include "wick/ops/cpu/partial_vectors.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/tensor/check.h"

namespace wick::cpu {
namespace {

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

/// Makes GCC keep the value as it is. It would otherwise derive it from others in a longer way, or add
/// addresses in the vector units, which the multiply-adds need.
template <class T>
[[gnu::always_inline]] inline void pin(T& value) {
  asm("" : "+r"(value));
}

/// Writes `rows` of sums, which have `columns` each and lie in whole vectors, to a result in bfloat16.
[[gnu::noinline, maybe_unused]] void round_sums(const float* sums, BFloat16* c, std::span<const int64_t> rows,
                                                int64_t columns, bool accumulate) {
  with_simd([=]<class S>(S) {
    const float* next = sums;
    for (const int64_t row : rows) {
      for (int64_t j = 0; j < columns; j += S::lanes, next += S::lanes) {
        const int64_t count = std::min(S::lanes, columns - j);
        typename S::Floats sum;
        typename S::Floats old{};
        S::load(sum, next);
        if (accumulate) Partial<S>::load(old, c + row + j, count);
        Partial<S>::store(c + row + j, accumulate ? sum + old : sum, count);
      }
    }
  });
}

template <class S>
struct FloatWords : S {
  using Vectors = S;
  using Word = float;
  static constexpr bool rounds_at_once = false;

  [[gnu::always_inline]] static void multiply_add(typename S::Floats& sum, Word a,
                                                  const typename S::Floats& b) {
    sum += a * b;
  }

  template <class T>
  [[gnu::always_inline]] static void write(T* to, const typename S::Floats& from, int64_t count) {
    count == S::lanes ? S::store(to, from) : Partial<S>::store(to, from, count);
  }
};

template <class W, int64_t rows, int64_t vectors>
class Tile {
 public:
  [[gnu::always_inline]] Tile(Plan& plan, const Tiles& tiles, const Operands& at, int64_t row)
      : plan_(plan), tiles_(tiles), at_(at), row_(row) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v) {
      Floats start{};
      if (at.bias != 0) read(start, reinterpret_cast<const float*>(at.bias), v);
#pragma GCC unroll 8
      for (int64_t i = 0; i < rows; ++i) sums_[i][v] = start;
    }
  }

  [[gnu::always_inline]] void multiply() {
    const PanelProduct& product = plan_.product;
    if (!product.c_is_cached)
      product.c_dtype == DType::float32 ? prefetch(results<float>()) : prefetch(results<BFloat16>());
    add_products();
    if (product.c_dtype == DType::float32) return write(results<float>());
    if constexpr (W::rounds_at_once) {
      write(results<BFloat16>());
    } else {
      // Rounding without an instruction for it is too long to repeat for each register.
      Floats copy[rows * vectors];
#pragma GCC unroll 32
      for (int64_t i = 0; i < rows * vectors; ++i) copy[i] = sums_[i / vectors][i % vectors];
      round_sums(reinterpret_cast<const float*>(copy), reinterpret_cast<BFloat16*>(at_.c),
                 {product.c_rows + row_, rows}, (vectors - 1) * W::lanes + tiles_.last_lanes,
                 product.accumulate);
    }
  }

  [[gnu::always_inline]] void multiply(const FoldedEpilogue& epilogue) {
    const int64_t pixel = plan_.pixel + row_;
    const auto prefetch_pixels = [&](const float* data) __attribute__((always_inline)) {
      Rows<const float> starts;
#pragma GCC unroll 8
      for (int64_t i = 0; i < rows; ++i) starts[i] = data + (pixel + i) * epilogue.channels + plan_.column;
      prefetch(starts);
    };
    prefetch_pixels(epilogue.y);
    if (epilogue.residual != nullptr) prefetch_pixels(epilogue.residual);
    add_products();
    if (plan_.product.accumulate) add(results<float>());
    write_tile(epilogue, sums_, pixel, plan_.column);
  }

 private:
  static constexpr int64_t line_size = line_words(vectors * W::lanes);
  using Floats = typename W::Floats;
  template <class T>
  using Rows = std::array<T*, rows>;

  template <class T>
  [[gnu::always_inline]] static Rows<T> rows_at(uintptr_t base, const int64_t* offsets) {
    pin(base);
    pin(offsets);
    Rows<T> starts;
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
      T* start = reinterpret_cast<T*>(base) + offsets[i];
      pin(start);
      starts[i] = start;
    }
    return starts;
  }

  template <class T>
  [[gnu::always_inline]] Rows<T> results() const {
    return rows_at<T>(at_.c, plan_.product.c_rows + row_);
  }

  template <class T>
  [[gnu::always_inline]] static void prefetch(const Rows<T>& starts) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (size_t j = 0; j < vectors * W::lanes; j += 64 / sizeof(T)) __builtin_prefetch(starts[i] + j, 1);
    }
  }

  template <class T>
  [[gnu::always_inline]] void read(Floats& to, const T* row, int64_t v) const {
    if (v + 1 < vectors) return W::load(to, row + v * W::lanes);
    Partial<typename W::Vectors>::load(to, row + v * W::lanes, tiles_.last_lanes);
  }

  [[gnu::always_inline]] void add_products() {
    auto a = rows_at<const typename W::Word>(at_.a, plan_.product.a_rows.data() + row_);
    for (const Leg& leg : plan_.legs) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < rows; ++i) {
        auto* end = reinterpret_cast<const std::byte*>(a[i]) + leg.advance;
        pin(end);
        a[i] = reinterpret_cast<const typename W::Word*>(end);
      }
      uintptr_t ahead = plan_.fetch->address;
      const int64_t ahead_step = plan_.fetch->step;
      const int64_t a_step = plan_.a_step;
      const float* b = reinterpret_cast<const float*>(at_.b) + leg.line * line_size;
      // It counts up to 0, so that one register both indexes the rows and ends the loop.
      int64_t k = -leg.length;
      do {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        ahead += ahead_step;
        pin(k);
        Floats line[vectors];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v) W::load(line[v], b + v * W::lanes);
#pragma GCC unroll 8
        for (int64_t i = 0; i < rows; ++i) {
          typename W::Word word;
          std::memcpy(&word, reinterpret_cast<const std::byte*>(a[i]) + k, sizeof word);
#pragma GCC unroll 4
          for (int64_t v = 0; v < vectors; ++v) W::multiply_add(sums_[i][v], word, line[v]);
        }
        b += line_size;
        k += a_step;
      } while (k != 0);
      plan_.fetch->end_leg(ahead);
      plan_.fetch = plan_.fetch->next;
    }
  }

  template <class T>
  [[gnu::always_inline]] void add(const Rows<T>& starts) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) {
        Floats old;
        read(old, starts[i], v);
        sums_[i][v] += old;
      }
    }
  }

  template <class T>
  [[gnu::always_inline]] void write(const Rows<T>& starts) {
    if (plan_.product.accumulate) add(starts);
    const auto write_rows = [&](int64_t last_lanes) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v)
          W::write(starts[i] + v * W::lanes, sums_[i][v], v + 1 < vectors ? W::lanes : last_lanes);
      }
    };
    tiles_.last_lanes == W::lanes ? write_rows(W::lanes) : write_rows(tiles_.last_lanes);
  }

  Plan& plan_;
  const Tiles& tiles_;
  const Operands& at_;
  int64_t row_;
  Floats sums_[rows][vectors];
};

template <class W, int64_t rows, int64_t vectors, bool has_epilogue = false>
[[gnu::always_inline]] inline void multiply_tiles(Plan& plan, const Tiles& tiles) {
  for (int64_t row = tiles.first_row; row < tiles.end_row; row += rows) {
    Operands at = tiles.first;
    for (int64_t panel = 0; panel < tiles.panels; ++panel, at += plan.panel_step) {
      Tile<W, rows, vectors> tile(plan, tiles, at, row);
      if constexpr (has_epilogue) {
        tile.multiply(*plan.epilogue);
      } else {
        tile.multiply();
      }
    }
  }
}

using TileKernel = void (*)(Plan&, const Tiles&);

/// The kernels for one number of vectors, indexed by their rows less one.
using TileKernels = std::span<const TileKernel>;

#ifdef __x86_64__
// Each shape of tile is a function of its own, so that the compiler has all the registers for it. The sums
// take up to 12 of AVX2's 16 registers, and 24 of AVX-512's 32. More than 8 rows would need more addresses
// than there are registers.
struct Avx2 {
  static constexpr int64_t most_rows(int64_t vectors) { return vectors == 1 ? 8 : 6; }

  template <int64_t rows, int64_t vectors>
  [[gnu::flatten, gnu::target("avx2,fma")]] static void run(Plan& plan, const Tiles& tiles) {
    multiply_tiles<FloatWords<Simd<8>>, rows, vectors>(plan, tiles);
  }
};

template <class W, bool has_epilogue = false>
struct Avx512 {
  static constexpr int64_t most_rows(int64_t vectors) { return vectors == 4 || has_epilogue ? 6 : 8; }

  template <int64_t rows, int64_t vectors>
  [[gnu::flatten, gnu::target("fma,avx512f,avx512vl,avx512bw")]] static void run(Plan& plan,
                                                                                 const Tiles& tiles) {
    multiply_tiles<W, rows, vectors, has_epilogue>(plan, tiles);
  }
};

struct PairWords : FloatWords<Simd<16>> {
  using Word = int32_t;
  using FloatWords::write;
  static constexpr bool rounds_at_once = true;

  [[gnu::target("avx512f,avx512bf16")]] static void multiply_add(Floats& sum, Word a, const Floats& b) {
    sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(b),
                           reinterpret_cast<__m512bh>(_mm512_set1_epi32(a)));
  }

  [[gnu::target("avx512f,avx512vl,avx512bw,avx512bf16")]] static void write(BFloat16* to, const Floats& from,
                                                                            int64_t count) {
    const auto rounded = reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(from));
    if (count == lanes) return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), rounded);
    _mm256_mask_storeu_epi16(to, Partial<Vectors>::first_lanes(count), rounded);
  }
};

struct Avx512Pairs : Avx512<PairWords> {
  template <int64_t rows, int64_t vectors>
  [[gnu::flatten, gnu::target("fma,avx512f,avx512vl,avx512bw,avx512bf16")]] static void run(
      Plan& plan, const Tiles& tiles) {
    multiply_tiles<PairWords, rows, vectors>(plan, tiles);
  }
};

template <class Family, int64_t vectors>
constexpr auto kernel_table = []<size_t... i>(std::index_sequence<i...>) {
  return std::array<TileKernel, sizeof...(i)>{Family::template run<i + 1, vectors>...};
}(std::make_index_sequence<Family::most_rows(vectors)>());

template <class Family>
TileKernels avx512_kernels(int64_t vectors) {
  switch (vectors) {
    case 4: return kernel_table<Family, 4>;
    case 3: return kernel_table<Family, 3>;
    case 2: return kernel_table<Family, 2>;
    default: return kernel_table<Family, 1>;
  }
}

TileKernels tile_kernels(Words words, int64_t vectors, bool has_epilogue) {
  if (has_epilogue) return avx512_kernels<Avx512<FloatWords<Simd<16>>, true>>(vectors);
  if (words == Words::bfloat16_pairs) return avx512_kernels<Avx512Pairs>(vectors);
  if (supports(Feature::avx512)) return avx512_kernels<Avx512<FloatWords<Simd<16>>>>(vectors);
  return vectors == 2 ? TileKernels(kernel_table<Avx2, 2>) : kernel_table<Avx2, 1>;
}
#else
TileKernels tile_kernels(Words /*words*/, int64_t /*vectors*/, bool /*has_epilogue*/) {
  fail("multiply", "this CPU has no panels");
}
#endif

/// So many panels, of `columns` each.
class Stripe {
 public:
  Stripe(const Plan& plan, int64_t panels, int64_t columns)
      : panels_(panels),
        last_lanes_((columns - 1) % vector_lanes() + 1),
        kernels_(
            tile_kernels(plan.product.words, ceil_div(columns, vector_lanes()), plan.epilogue != nullptr)) {}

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
    return step(count * product.a_panel_step, count * product.panel_stride, count * product.width,
                count * product.width);
  };
  plan.a_step = product.a_step * word;
  plan.panel_step = over_panels(1);
  const bool is_ragged = product.missing > 0 && product.panels > 1;
  const Stripe last(plan, is_ragged ? 1 : product.panels, product.width - product.missing);
  const Stripe full = is_ragged ? Stripe(plan, product.panels - 1, product.width) : last;
  plan_legs(plan, (last.tiles_in(rows) + (is_ragged ? full.tiles_in(rows) : 0)) * product.batch.count);

  Operands first{reinterpret_cast<uintptr_t>(product.a), reinterpret_cast<uintptr_t>(product.b),
                 reinterpret_cast<uintptr_t>(product.c), reinterpret_cast<uintptr_t>(product.bias)};
  for (int64_t index = 0; index < product.batch.count; ++index) {
    // Both heights of tile divide this, and the rows are still in the cache for the last panel.
    constexpr int64_t band = 24;
    for (int64_t row = 0; row < rows;) {
      const int64_t count = !is_ragged || rows - row < 2 * band ? rows - row : band;
      full.multiply(plan, first, row, count);
      if (is_ragged) last.multiply(plan, over_panels(product.panels - 1) += first, row, count);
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
