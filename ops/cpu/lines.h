// Per-channel passes over [rows, C] arrays, for kernels that keep a channel's factors and sums in registers.
// Rows are joined into lines of whole vectors. A kernel takes the same vector of a few lines at a time, so it
// loads their factors and adds to their sums once, and still reads memory nearly in order.
#pragma once

#include <initializer_list>

#include "wick/ops/cpu/channels.h"
#include "wick/ops/cpu/lanes.h"

namespace wick::cpu {

/// An array as lines. It is null if a pass does without it.
template <class T>
struct Strip {
  explicit operator bool() const { return data != nullptr; }
  T* at(int64_t line, int64_t column) const { return data + line * pitch + column; }

  T* data = nullptr;
  int64_t pitch = 0;
};

/// What one call of a kernel works on. Its width is a multiple of most_lanes, and its lines of most_ways.
template <class T>
struct Block {
  Strip<T> x;
  Strip<T> other;
  Strip<T> out;
  Strip<T> other_out;
  /// Its bits are in the order of the elements.
  Strip<uint8_t> mask;
  Strip<const Compute<T>> factors;
  /// Two lines, to which the kernel adds.
  Strip<Compute<T>> sums;
  int64_t lines;
  int64_t width;
  /// How many lines ahead to fetch, times the size of an element.
  int64_t ahead;
  Compute<T> six_from;
  bool accumulate;
  /// Whether `out` is written past the caches, which saves reading what it overwrites.
  bool streams;
};

/// The arrays of a pass, of one shape, as BatchNormKernels takes them. Any may be undefined, but not both
/// `x` and `other`.
struct Arrays {
  Tensor x;
  Tensor other{};
  Tensor out{};
  Tensor other_out{};
  Tensor mask{};
  /// As Epilogue::six_from().
  float six_from = NAN;
  /// Whether `out` is added to.
  bool accumulate = false;
};

/// Shares the lines between threads, and hands them to a kernel in blocks.
template <class T>
class Pass {
 public:
  using C = Compute<T>;
  using Kernel = void (*)(const Block<T>&);

  /// Each of the `factors` has a value for each channel, or is null for zeros.
  Pass(const Arrays& arrays, std::initializer_list<const C*> factors);

  void map(Kernel kernel) const;
  /// The kernel's two sums of each channel, as [2, C]. Each goes on in double after at most 128 terms.
  std::vector<double> sum(Kernel kernel) const;

 private:
  int64_t count_parts() const;
  int64_t first_line(int64_t part, int64_t parts) const;
  Block<T> lines_of(int64_t first, int64_t last) const;
  std::vector<double> sum_part(Kernel kernel, int64_t part, int64_t parts) const;
  void run_on_the_rest(Kernel kernel, double* totals) const;

  int64_t channels_;
  int64_t total_;
  Aligned<C> factors_;
  Block<T> whole_;
};

/// One place in a block: a vector of each of a few lines.
template <class L, class T>
struct Place {
  using C = Compute<T>;
  using Vector = typename L::Vector;
  struct Band {
    [[gnu::always_inline]] Vector& operator[](int64_t way) { return vectors[way]; }
    [[gnu::always_inline]] const Vector& operator[](int64_t way) const { return vectors[way]; }
    Vector vectors[L::ways];
  };

  template <class Body>
  [[gnu::always_inline]] static void for_each_way(const Body& body) {
#pragma GCC unroll 4
    for (int64_t way = 0; way < L::ways; ++way) body(way);
  }

  /// to = function(a, b) in each lane. GCC would split up a comparison of whole vectors before inlining it.
  template <class Function>
  [[gnu::always_inline]] static void map(Band& to, const Band& a, const Band& b, const Function& function) {
    constexpr int count = L::ways * L::count;
    C first[count];
    C second[count];
    for_each_way([&](int64_t way) {
      std::memcpy(first + way * L::count, &a[way], sizeof(Vector));
      std::memcpy(second + way * L::count, &b[way], sizeof(Vector));
    });
#pragma omp simd simdlen(count)
    for (int i = 0; i < count; ++i) first[i] = function(first[i], second[i]);
    for_each_way([&](int64_t way) { std::memcpy(&to[way], first + way * L::count, sizeof(Vector)); });
  }

  [[gnu::always_inline]] void load_factor(Vector& to, int64_t index) const {
    lanes.load(to, block.factors.at(index, column));
  }

  /// It also fetches what lies a few lines on, which need not be valid.
  [[gnu::always_inline]] T* visit(const Strip<T>& strip, int64_t way) const {
    T* const address = strip.at(line + way, column);
    __builtin_prefetch(
        reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + block.ahead * strip.pitch));
    return address;
  }

  [[gnu::always_inline]] void load(Band& to, const Strip<T>& strip) const {
    for_each_way([&](int64_t way) { lanes.load(to[way], visit(strip, way)); });
  }

  [[gnu::always_inline]] void add(Band& to, const Strip<T>& strip) const {
    Band terms;
    load(terms, strip);
    for_each_way([&](int64_t way) { to[way] += terms[way]; });
  }

  [[gnu::always_inline]] void store(const Strip<T>& strip, const Band& from) const {
    for_each_way([&](int64_t way) { lanes.store(visit(strip, way), from[way]); });
  }

  [[gnu::always_inline]] void write_out(const Band& from) const {
    if (!block.streams) return store(block.out, from);
    for_each_way([&](int64_t way) { lanes.stream(block.out.at(line + way, column), from[way]); });
  }

  /// Rounds `values` as storing them would.
  [[gnu::always_inline]] void round(Band& values) const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      for_each_way([&](int64_t way) {
        T stored[L::count];
        lanes.store(stored, values[way]);
        lanes.load(values[way], stored);
      });
    }
  }

  [[gnu::always_inline]] typename L::Flags& flags(int64_t way) const {
    return *reinterpret_cast<typename L::Flags*>(block.mask.at(line + way, column >> 3));
  }

  /// Adds `a` to the first sum, and a * b to the second.
  [[gnu::always_inline]] void add_to_sums(const Band& a, const Band& b) const {
    Vector sum = a[0];
    Vector products = a[0] * b[0];
    for_each_way([&](int64_t way) {
      if (way == 0) return;
      sum += a[way];
      products += a[way] * b[way];
    });
    Vector before;
    lanes.load(before, block.sums.at(0, column));
    lanes.store(block.sums.at(0, column), before + sum);
    lanes.load(before, block.sums.at(1, column));
    lanes.store(block.sums.at(1, column), before + products);
  }

  const L& lanes;
  const Block<T>& block;
  int64_t line;
  int64_t column;
};

/// A Pass's kernel, which calls `Step::run(place)` all over the block.
template <class Step, class T>
void everywhere(const Block<T>& whole) {
  with_lanes<T>([&whole]<class L>(const L& lanes) __attribute__((always_inline)) {
    // No store can change this copy.
    const Block<T> block = whole;
    for (int64_t line = 0; line < block.lines; line += L::ways) {
      for (int64_t column = 0; column < block.width; column += L::count)
        Step::run(Place<L, T>{lanes, block, line, column});
    }
  });
}

}  // namespace wick::cpu
