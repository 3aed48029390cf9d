#include "wick/ops/cpu/panel_tiles.h"

#include <utility>

#include "wick/ops/cpu/partial_vectors.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/tensor/check.h"

namespace wick::cpu::panel {
namespace {

/// Makes GCC keep the value as it is. It would otherwise derive it from others in a longer way, or add
/// addresses in the vector units, which the multiply-adds need.
template <class T>
[[gnu::always_inline]] inline void pin(T& value) {
  asm("" : "+r"(value));
}

/// Writes `rows` of sums, which have `columns` each and lie in whole vectors, to a result in bfloat16.
[[gnu::noinline, maybe_unused]] void round_sums(const float* sums, BFloat16* c, std::span<const int64_t> rows,
                                                int64_t columns, bool accumulate) {
  with_wide_simd([=]<class S>(S) {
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

#endif

}  // namespace

#ifdef __x86_64__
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

}  // namespace wick::cpu::panel
