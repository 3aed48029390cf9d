#include "wick/ops/cpu/panel_product.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "wick/ops/cpu/register_epilogue.h"
#include "wick/ops/cpu/simd.h"
#include "wick/tensor/check.h"

namespace wick::cpu {
namespace {

/// With two vectors to a row, the sums take 12 of AVX2's 16 registers; with four, 24 of AVX-512's 32.
constexpr int64_t most_rows = 6;

/// The next tile, and the next addresses to fetch, which move on by `steps` with each line.
struct Progress {
  int64_t row = 0;
  int64_t panel = 0;
  std::array<uintptr_t, 2> ahead{};
  std::array<int64_t, 2> steps{};
  /// If there is one, the product starts at this pixel and column of its result.
  const FoldedEpilogue* epilogue = nullptr;
  int64_t pixel = 0;
  int64_t column = 0;
};

template <class S>
struct FloatWords : S {
  using Word = float;

  [[gnu::always_inline]] static void multiply_add(typename S::Floats& sum, Word a,
                                                  const typename S::Floats& b) {
    sum += a * b;
  }
};

template <class W, int64_t rows, int64_t vectors, class T, bool has_epilogue = false>
[[gnu::always_inline]] inline void multiply_tile(const PanelProduct& product, Progress& progress) {
  using Floats = typename W::Floats;
  constexpr int64_t width = vectors * W::lanes;
  const int64_t panel = progress.panel;
  T* const c = static_cast<T*>(product.c) + panel * width;
  const int64_t* const c_rows = product.c_rows + progress.row;
  const int64_t* const a_rows = product.a_rows.data() + progress.row;

  Floats sums[rows][vectors];
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; ++v) {
    Floats start{};
    if (product.bias != nullptr) W::load(start, product.bias + panel * width + v * W::lanes);
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; ++i) {
      sums[i][v] = start;
      if constexpr (has_epilogue) {
        const FoldedEpilogue& epilogue = *progress.epilogue;
        const int64_t at =
            (progress.pixel + progress.row + i) * epilogue.channels + progress.column + v * W::lanes;
        __builtin_prefetch(epilogue.y + at, 1);
        if (epilogue.residual != nullptr) __builtin_prefetch(epilogue.residual + at);
      } else if (v * W::lanes * sizeof(T) % 64 == 0) {
        __builtin_prefetch(c + c_rows[i] + v * W::lanes, 1);
      }
    }
  }

  const auto* const left = static_cast<const typename W::Word*>(product.a) + panel * product.a_panel_step;
  const int64_t step = product.a_step;
  std::array<uintptr_t, 2> ahead = progress.ahead;
  for (const Stretch& stretch : product.stretches) {
    const typename W::Word* a[rows];
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; ++i) a[i] = left + (a_rows[i] + stretch.a);
    const float* b = product.b + panel * product.panel_stride + stretch.b * width;
    const float* const end = b + stretch.depth * width;
    for (int64_t k = 0; b != end; b += width, k += step) {
#pragma GCC unroll 2
      for (size_t i = 0; i < 2; ++i) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead[i]), 0, 2);
        ahead[i] += progress.steps[i];
        // Without this, GCC adds the two addresses in a vector unit, which the multiply-adds need.
        asm("" : "+r"(ahead[i]));
      }
      Floats line[vectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) W::load(line[v], b + v * W::lanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < rows; ++i) {
        typename W::Word word;
        std::memcpy(&word, a[i] + k, sizeof word);
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v) W::multiply_add(sums[i][v], word, line[v]);
      }
    }
  }

  progress.ahead = ahead;
  const bool accumulate = product.accumulate;
#pragma GCC unroll 6
  for (int64_t i = 0; i < rows; ++i) {
    T* const row = c + c_rows[i];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v) {
      if (accumulate) {
        Floats old;
        W::load(old, row + v * W::lanes);
        sums[i][v] += old;
      }
      if constexpr (!has_epilogue) W::store(row + v * W::lanes, sums[i][v]);
    }
  }
  if constexpr (has_epilogue)
    write_tile(*progress.epilogue, sums, progress.pixel + progress.row, progress.column);
}

using TileKernel = void (*)(const PanelProduct&, Progress&);

#ifdef __x86_64__
// Each tile is a function of its own, so that the compiler has all the registers for it.
template <int64_t rows, int64_t vectors, class T>
struct Avx2 {
  [[gnu::target("avx2,fma")]] static void tile(const PanelProduct& product, Progress& progress) {
    multiply_tile<FloatWords<Simd<8>>, rows, vectors, T>(product, progress);
  }
};

template <int64_t rows, int64_t vectors, class T>
struct Avx512 {
  [[gnu::target("fma,avx512f,avx512bw")]] static void tile(const PanelProduct& product, Progress& progress) {
    multiply_tile<FloatWords<Simd<16>>, rows, vectors, T>(product, progress);
  }
};

template <int64_t rows, int64_t vectors>
struct Avx512Finishing {
  [[gnu::flatten, gnu::target("fma,avx512f,avx512bw")]] static void tile(const PanelProduct& product,
                                                                         Progress& progress) {
    multiply_tile<FloatWords<Simd<16>>, rows, vectors, float, true>(product, progress);
  }
};

/// An epilogue's result is always float32.
template <int64_t rows, int64_t vectors, class /*T*/>
struct Avx512WithEpilogue : Avx512Finishing<rows, vectors> {};

struct PairWords : Simd<16> {
  using Word = int32_t;
  using Simd<16>::store;

  [[gnu::target("avx512f,avx512bf16")]] static void multiply_add(Floats& sum, Word a, const Floats& b) {
    sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(b),
                           reinterpret_cast<__m512bh>(_mm512_set1_epi32(a)));
  }

  [[gnu::target("avx512f,avx512bf16")]] static void store(BFloat16* to, const Floats& from) {
    *reinterpret_cast<Halves*>(to) = reinterpret_cast<Halves>(_mm512_cvtneps_pbh(from));
  }
};

template <int64_t rows, int64_t vectors, class T>
struct Avx512Pairs {
  [[gnu::flatten, gnu::target("fma,avx512f,avx512bw,avx512bf16")]] static void tile(
      const PanelProduct& product, Progress& progress) {
    multiply_tile<PairWords, rows, vectors, T>(product, progress);
  }
};

/// The tile kernels, indexed by their number of rows less one.
template <template <int64_t, int64_t, class> class Kernel, int64_t vectors>
const TileKernel* tile_kernels(DType c_dtype) {
  const auto table = []<class T>(T) -> const TileKernel* {
    static constexpr TileKernel kernels[most_rows] = {
        Kernel<1, vectors, T>::tile, Kernel<2, vectors, T>::tile, Kernel<3, vectors, T>::tile,
        Kernel<4, vectors, T>::tile, Kernel<5, vectors, T>::tile, Kernel<6, vectors, T>::tile};
    return kernels;
  };
  return c_dtype == DType::float32 ? table(float()) : table(BFloat16());
}

template <template <int64_t, int64_t, class> class Kernel>
const TileKernel* avx512_kernels(const PanelProduct& product) {
  switch (product.width) {
    case 64: return tile_kernels<Kernel, 4>(product.c_dtype);
    case 48: return tile_kernels<Kernel, 3>(product.c_dtype);
    case 32: return tile_kernels<Kernel, 2>(product.c_dtype);
    default: return tile_kernels<Kernel, 1>(product.c_dtype);
  }
}

const TileKernel* tile_kernels(const PanelProduct& product, bool has_epilogue) {
  if (has_epilogue) return avx512_kernels<Avx512WithEpilogue>(product);
  if (product.words == Words::bfloat16_pairs) return avx512_kernels<Avx512Pairs>(product);
  return supports(Feature::avx512) ? avx512_kernels<Avx512>(product) : tile_kernels<Avx2, 2>(product.c_dtype);
}
#else
const TileKernel* tile_kernels(const PanelProduct& /*product*/, bool /*has_epilogue*/) {
  fail("multiply", "this CPU has no panels");
}
#endif

void multiply_tiles(const PanelProduct& product, Progress progress) {
  const int64_t rows = std::ssize(product.a_rows);
  if (rows == 0 || (product.stretches.empty() && product.accumulate && product.bias == nullptr)) return;
  const TileKernel* const kernels = tile_kernels(product, progress.epilogue != nullptr);
  // Tiles have nearly one height, since a low one has too few sums to hide the latency of adding.
  const int64_t tiles = ceil_div(rows, most_rows);
  const int64_t low = rows / tiles;
  int64_t lines = 0;
  for (const Stretch& stretch : product.stretches) lines += stretch.depth * tiles * product.panels;
  for (size_t i = 0; i < product.ahead.size(); ++i) {
    // An address that is not mapped would cost a walk of the page tables each time.
    const Ahead ahead = product.ahead[i].bytes > 0 ? product.ahead[i] : Ahead(&progress, 0);
    progress.ahead[i] = ahead.address;
    progress.steps[i] = std::min<int64_t>(ceil_div(ahead.bytes, std::max<int64_t>(lines, 1)), 64);
  }
  for (int64_t tile = 0, high_tiles = rows % tiles; tile < tiles; ++tile) {
    const int64_t height = tile < high_tiles ? low + 1 : low;
    for (progress.panel = 0; progress.panel < product.panels; ++progress.panel)
      kernels[height - 1](product, progress);
    progress.row += height;
  }
}

}  // namespace

Words words_for(DType dtype) {
  return dtype == DType::bfloat16 && supports(Feature::avx512_bf16) ? Words::bfloat16_pairs : Words::floats;
}

int64_t panel_width(int64_t columns, int64_t most) {
  if (!supports(Feature::avx2)) return 0;
  if (!supports(Feature::avx512)) return columns % 16 == 0 ? 16 : 0;
  for (const int64_t width : {64, 48, 32}) {
    if (width <= most && columns % width == 0) return width;
  }
  return 0;
}

int64_t grouped_panel_width(int64_t columns, int64_t groups) {
  if (groups == 1) return panel_width(columns);
  const int64_t width = columns / groups;
  return panel_width(width) == width || (width == 16 && supports(Feature::avx2)) ? width : 0;
}

void multiply(const PanelProduct& product) { multiply_tiles(product, {}); }

void multiply(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel, int64_t column) {
  multiply_tiles(product, {.epilogue = &epilogue, .pixel = pixel, .column = column});
}

}  // namespace wick::cpu
