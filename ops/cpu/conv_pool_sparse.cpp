// Both gradients of a convolution, from the winners of the pooling after it. Each filter lists the patches
// with which it won. Its taps or their gradients then stay in registers, for one vector of channels, while
// those patches pass by in the first-level cache.
#include <optional>

#include "wick/ops/cpu/conv_pool.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/panel_product.h"
#include "wick/ops/cpu/partial_vectors.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/tensor/layout.h"

namespace wick::cpu::conv_pool {
namespace {

/// A few padded images, with one vector of channels for each pixel. Offsets count its floats. Its windows are
/// cut into bands, whose pixels fit the cache.
class Plane {
 public:
  /// Where a window's results start in the pooled images, and the offset of its first patch.
  struct Place {
    int64_t result;
    int32_t offset;
  };

  explicit Plane(const Shapes& shapes)
      : height(reach(shapes.conv.rows, shapes.conv.rows.out)),
        width(reach(shapes.conv.columns, shapes.conv.columns.out)),
        pitch(width * vector_lanes()),
        images(std::max<int64_t>(band_words / (height * pitch), 1)) {
    const auto& [conv, pool] = shapes;
    const int64_t spare_rows = std::max<int64_t>(band_words / pitch - reach(conv.rows, pool.rows.kernel), 0);
    for_each_block({0, pool.rows.out}, 1 + spare_rows / (conv.rows.stride * pool.rows.stride),
                   [&](Span rows, bool) { add_band(shapes, rows); });
    for (int64_t tap = 0; tap < pool.rows.kernel * pool.columns.kernel; ++tap)
      patch_offsets[tap] = offset_of(conv, tap / pool.columns.kernel, tap % pool.columns.kernel);
  }

  int64_t height;
  int64_t width;
  int64_t pitch;
  int64_t images;
  std::vector<std::vector<Place>> bands;
  /// The most windows in a band.
  int64_t capacity = 0;
  /// From a window's first patch to that of each choice.
  std::array<int32_t, no_winner + 1> patch_offsets{};

 private:
  static constexpr int64_t band_words = 5120;

  int32_t offset_of(const ConvShape& conv, int64_t row, int64_t column) const {
    return static_cast<int32_t>(row * conv.rows.stride * pitch +
                                column * conv.columns.stride * vector_lanes());
  }

  /// Neighbours add to the same pixels and would wait for each other, so every other window goes first.
  void add_band(const Shapes& shapes, Span rows) {
    const auto& [conv, pool] = shapes;
    std::vector<Place>& places = bands.emplace_back();
    for (int64_t turn = 0; turn < 4; ++turn) {
      for (int64_t image = 0; image < images; ++image) {
        for (int64_t row = rows.begin + turn / 2; row < rows.end; row += 2) {
          for (int64_t column = turn % 2; column < pool.columns.out; column += 2) {
            places.push_back({((image * pool.rows.out + row) * pool.columns.out + column) * conv.out_channels,
                              static_cast<int32_t>(image * height * pitch) +
                                  offset_of(conv, row * pool.rows.stride, column * pool.columns.stride)});
          }
        }
      }
    }
    capacity = std::max(capacity, std::ssize(places));
  }
};

struct Win {
  int32_t offset;
  float grad;
};

/// A list for each band and filter.
struct Wins {
  Wins(const Plane& plane, int64_t filters)
      : filters(filters), capacity(plane.capacity), counts(plane.bands.size() * filters) {}

  int64_t filters;
  int64_t capacity;
  std::vector<int64_t> counts;
  std::vector<Win> lists = std::vector<Win>(counts.size() * capacity);
};

/// Adds the wins' terms to the gradient of the plane if `for_input`, and otherwise to that of the filters.
/// Those are [filter, tap, lane]. Meanwhile it fetches what lies `ahead`.
template <bool for_input>
void add_wins(const Wins& wins, float* plane, int64_t pitch, float* filters, const Ahead& ahead) {
  with_wide_simd([=, share = ahead.bytes / std::ssize(wins.counts), counts = std::span(wins.counts),
                  lists = wins.lists.data(), capacity = wins.capacity, count = wins.filters]<class S>(S) {
    for (int64_t list = 0, k = 0; list < std::ssize(counts); ++list, k = k + 1 < count ? k + 1 : 0) {
      float* const filter = filters + k * taps * S::lanes;
      prefetch(filter, taps * sizeof(typename S::Floats), taps * sizeof(typename S::Floats));
      prefetch(reinterpret_cast<const void*>(ahead.address), share, list * share);
      typename S::Floats held[taps];
#pragma GCC unroll 9
      for (int64_t tap = 0; tap < taps; ++tap) {
        held[tap] = typename S::Floats{};
        if constexpr (for_input) S::load(held[tap], filter + tap * S::lanes);
      }
      for (const Win& win : std::span(lists + list * capacity, counts[list])) {
        const float grad = win.grad;
        float* const patch = plane + win.offset;
#pragma GCC unroll 3
        for (int64_t row = 0; row < side; ++row) {
          float* line = patch + row * pitch;
          // GCC would otherwise work out each tap's address by itself.
          asm("" : "+r"(line));
#pragma GCC unroll 3
          for (int64_t column = 0; column < side; ++column) {
            typename S::Floats pixel;
            S::load(pixel, line + column * S::lanes);
            if constexpr (for_input) {
              S::store(line + column * S::lanes, pixel + grad * held[row * side + column]);
            } else {
              held[row * side + column] += grad * pixel;
            }
          }
        }
      }
#pragma GCC unroll 9
      for (int64_t tap = 0; tap < taps; ++tap) {
        if constexpr (!for_input) S::store_or_add(filter + tap * S::lanes, held[tap], true);
      }
    }
  });
}

/// `from` is null for zeros.
template <class S, class T>
[[gnu::always_inline]] inline void write_or_add(const float* from, T* to, int64_t count, bool accumulate) {
  typename S::Floats values{};
  typename S::Floats old{};
  if (from != nullptr) S::load(values, from);
  if (accumulate) Partial<S>::load(old, to, count);
  Partial<S>::store(to, values + old, count);
}

/// Each worker takes a part of the batch.
template <class T>
class SparseGradients {
 public:
  SparseGradients(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
                  const Gradients& out)
      : conv_(shapes.conv),
        results_(shapes.pool.rows.out * shapes.pool.columns.out * conv_.out_channels),
        grad_(elements<T>(grad)),
        choices_(elements<uint8_t>(choices)),
        x_(elements<T>(x)),
        out_(out),
        plane_(shapes) {}

  void run(const Tensor& weight) const {
    const int64_t parts = std::min(workers_for(conv_), conv_.batch);
    const Tensor filters = out_.x.wanted() ? packed(weight) : Tensor();
    std::optional<PartialSums> totals;
    if (out_.weight.wanted()) totals.emplace(out_.weight, parts);
    const int64_t words = plane_.images * plane_.height * plane_.pitch;
    for_each_worker(parts, words + vectors_ * vector_words_, [&](int64_t part, float* plane) {
      float* const sums = plane + words;
      std::fill_n(sums, vectors_ * vector_words_, 0);
      Wins wins(plane_, conv_.out_channels);
      for_each_block(piece(conv_.batch, parts, part), plane_.images, [&](Span images, bool) {
        list_wins(images, wins);
        for (int64_t vector = 0; vector < vectors_; ++vector) {
          if (totals) {
            std::fill_n(plane, words, 0);
            read_input(images, vector, plane);
            add_wins<false>(wins, plane, plane_.pitch, sums + vector * vector_words_,
                            next_of(x_, images, vector));
          }
          if (filters.defined()) {
            std::fill_n(plane, words, 0);
            add_wins<true>(wins, plane, plane_.pitch, elements<float>(filters) + vector * vector_words_,
                           next_of(elements<T>(out_.x.tensor), images, vector));
            write_input_gradient(images, vector, plane);
          }
        }
      });
      if (totals) write_filters(sums, totals->of(part), totals->starts_full(part));
    });
    if (totals) totals->finish();
  }

 private:
  int64_t lanes_in(int64_t vector) const { return std::min(lanes_, conv_.in_channels - vector * lanes_); }

  /// One vector's share of the images that follow these, in the input or its gradient.
  Ahead next_of(const T* data, Span images, int64_t vector) const {
    const int64_t size = conv_.rows.in * conv_.columns.in * conv_.in_channels;
    return Ahead(data + images.end * size, length(images) * size).piece(vectors_, vector);
  }

  /// Calls `body(S, element, word, count)` for each vector of the filters. It starts at `element` of the
  /// tensor, and at `word` of the packed [vector, filter, tap, lane].
  template <class Body>
  void for_each_filter_vector(const Body& body) const {
    with_wide_simd([=, this]<class S>(S simd) {
      for (int64_t line = 0; line < conv_.out_channels * taps; ++line) {
        for (int64_t vector = 0; vector < vectors_; ++vector) {
          body(simd, line * conv_.in_channels + vector * S::lanes, vector * vector_words_ + line * S::lanes,
               lanes_in(vector));
        }
      }
    });
  }

  Tensor packed(const Tensor& weight) const {
    Tensor result = allocate({vectors_, vector_words_}, DType::float32, Device::cpu());
    for_each_filter_vector([from = elements<T>(weight), to = elements<float>(result)]<class S>(
                               S, int64_t element, int64_t word, int64_t count)
                               __attribute__((always_inline)) {
                                 typename S::Floats values;
                                 Partial<S>::load(values, from + element, count);
                                 S::store(to + word, values);
                               });
    return result;
  }

  void write_filters(const float* from, float* to, bool accumulate) const {
    for_each_filter_vector([=]<class S>(S, int64_t element, int64_t word, int64_t count)
                               __attribute__((always_inline)) {
                                 write_or_add<S>(from + word, to + element, count, accumulate);
                               });
  }

  void list_wins(Span images, Wins& wins) const {
    const int32_t* const patch_offsets = plane_.patch_offsets.data();
    const int64_t end = length(images) * results_;
    prefetch(grad_ + images.end * results_, end * sizeof(T), 0);
    prefetch(choices_ + images.end * results_, end, 0);
    int64_t list = 0;
    for (const std::span<const Plane::Place> places : plane_.bands) {
      for (int64_t k = 0; k < wins.filters; ++k, ++list) {
        const T* const grad = grad_ + images.begin * results_ + k;
        const uint8_t* const choices = choices_ + images.begin * results_ + k;
        Win* const first = wins.lists.data() + list * wins.capacity;
        Win* next = first;
        for (const auto& [result, offset] : places) {
          if (result >= end) continue;
          const uint8_t choice = choices[result];
          // A loss is written too, and then overwritten, since a branch could not be foreseen.
          *next = {offset + patch_offsets[choice], grad[result]};
          next += choice != no_winner ? 1 : 0;
        }
        wins.counts[list] = next - first;
      }
    }
  }

  /// Calls `body(S, element, offset)` for each pixel of the input. The offset is -1 beyond the plane.
  template <class Body>
  void for_each_pixel(Span images, int64_t vector, const Body& body) const {
    with_wide_simd([=, conv = conv_, height = plane_.height, width = plane_.width]<class S>(S simd) {
      int64_t element = images.begin * conv.rows.in * conv.columns.in * conv.in_channels + vector * S::lanes;
      for (int64_t image = 0; image < length(images); ++image) {
        for (int64_t row = conv.rows.padding; row < conv.rows.padding + conv.rows.in; ++row) {
          for (int64_t column = conv.columns.padding; column < conv.columns.padding + conv.columns.in;
               ++column, element += conv.in_channels) {
            const bool is_inside = row < height && column < width;
            body(simd, element, is_inside ? ((image * height + row) * width + column) * S::lanes : -1);
          }
        }
      }
    });
  }

  void read_input(Span images, int64_t vector, float* plane) const {
    for_each_pixel(images, vector,
                   [=, x = x_, count = lanes_in(vector)]<class S>(S, int64_t element, int64_t offset)
                       __attribute__((always_inline)) {
                         if (offset < 0) return;
                         typename S::Floats values;
                         Partial<S>::load(values, x + element, count);
                         S::store(plane + offset, values);
                       });
  }

  void write_input_gradient(Span images, int64_t vector, const float* plane) const {
    for_each_pixel(images, vector,
                   [=, out = elements<T>(out_.x.tensor), accumulate = out_.x.accumulate,
                    count = lanes_in(vector)]<class S>(S, int64_t element,
                                                       int64_t offset) __attribute__((always_inline)) {
                     write_or_add<S>(offset < 0 ? nullptr : plane + offset, out + element, count, accumulate);
                   });
  }

  ConvShape conv_;
  /// Those of one pooled image.
  int64_t results_;
  const T* grad_;
  const uint8_t* choices_;
  const T* x_;
  Gradients out_;
  Plane plane_;
  int64_t lanes_ = vector_lanes();
  int64_t vectors_ = ceil_div(conv_.in_channels, lanes_);
  int64_t vector_words_ = conv_.out_channels * taps * lanes_;
};

}  // namespace

void sparse_gradients(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
                      const Tensor& weight, const Gradients& out) {
  if (grad.dtype() == DType::float32)
    return SparseGradients<float>(shapes, grad, choices, x, out).run(weight);
  SparseGradients<BFloat16>(shapes, grad, choices, x, out).run(weight);
}

}  // namespace wick::cpu::conv_pool
