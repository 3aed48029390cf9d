// Convolution with a few input channels, as in a first layer. Its taps are too short for a general product to
// read one by one, so the patches of some pixels at a time are written out as its rows, within the cache.
// Only a short product in float32 reads them where they lie.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/partial_vectors.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/short_product.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/creation.h"

namespace wick::cpu {
namespace {

/// A copy goes in whole lines, and so may read and write nearly one more.
constexpr int64_t line_bytes = 64;
constexpr int64_t slack_words = 2 * line_bytes / sizeof(float);

/// An image with its padding written out, and its patches. Sizes count elements.
struct Patches {
  explicit Patches(const ConvShape& shape)
      : rows(shape.rows), columns(shape.columns), channels(shape.in_channels) {}

  /// Calls `body(index, offset)` for each of these pixels. `index` counts them, and the patch starts at
  /// `offset` in the padded image.
  template <class Body>
  [[gnu::always_inline]] void for_each(Span pixels, const Body& body) const {
    const int64_t step = columns.stride * channels;
    int64_t column = pixels.begin % columns.out;
    for (int64_t row = pixels.begin / columns.out, index = 0; index < length(pixels); ++row, column = 0) {
      const int64_t end = std::min(index + columns.out - column, length(pixels));
      for (int64_t offset = row * rows.stride * padded_line + column * step; index < end;
           ++index, offset += step)
        body(index, offset);
    }
  }

  Window rows;
  Window columns;
  int64_t channels;
  int64_t line = columns.in * channels;
  int64_t margin = columns.padding * channels;
  int64_t padded_line = line + 2 * margin;
  /// One row of a patch.
  int64_t run = columns.kernel * channels;
  /// From one such row to the next in the padded image.
  int64_t run_step = rows.dilation * padded_line;
  int64_t size = rows.kernel * run;
  /// So many patches fit the first-level cache.
  int64_t block = std::max<int64_t>(std::min<int64_t>(6144 / size, 384) / 24, 1) * 24;
  /// The words for one term of each of those, and for the rest of a last vector.
  int64_t plane = block + slack_words / 2;
};

/// Writes these rows of the padded image. `size` is the bytes of an element.
void pad_rows(const Patches& patches, const std::byte* image, int64_t size, Span rows, std::byte* padded) {
  std::fill_n(padded, length(rows) * patches.padded_line * size, std::byte{});
  const int64_t top = patches.rows.padding;
  for (int64_t row = std::max(rows.begin, top); row < std::min(rows.end, top + patches.rows.in); ++row) {
    std::copy_n(image + (row - top) * patches.line * size, patches.line * size,
                padded + ((row - rows.begin) * patches.padded_line + patches.margin) * size);
  }
}

/// Each patch starts `pitch` words after the last. If half a word is left over, it is 0. Meanwhile it fetches
/// the pixels' `results`, for which a short product leaves too little time. It copies `unit` bytes at a time:
/// a cache line, or less if that holds a row of a patch.
template <int64_t unit>
void write_patches(const Patches& patches, const std::byte* padded, int64_t size, Span pixels, float* to,
                   int64_t pitch, const Ahead& results) {
  vectorized([=, result_bytes = results.bytes / length(pixels), run = patches.run * size,
              run_step = patches.run_step * size, patch_bytes = patches.size * size] {
    patches.for_each(pixels, [=](int64_t index, int64_t offset) {
      prefetch(reinterpret_cast<const void*>(results.address), result_bytes, index * result_bytes);
      auto* next = reinterpret_cast<std::byte*>(to + index * pitch);
      std::byte* const end = next + patch_bytes;
      for (const std::byte* from = padded + offset * size; next < end; next += run, from += run_step) {
        std::memcpy(next, from, unit);
        for (int64_t byte = unit; unit == line_bytes && byte < run; byte += unit)
          std::memcpy(next + byte, from + byte, unit);
      }
      std::memset(end, 0, sizeof(BFloat16));
    });
  });
}

/// As write_patches(), in pairs, for one channel and a stride of 1. Each word of the patches has a plane to
/// itself, so that neighbouring pixels fill a vector.
void write_planes(const Patches& patches, const BFloat16* padded, Span pixels, float* to) {
  with_wide_simd([=, width = patches.columns.out]<class S>(S) {
    using Bits = typename S::Bits;
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      count = std::min(width - pixel % width, pixels.end - pixel);
      const int64_t index = pixel - pixels.begin;
      const BFloat16* const patch =
          padded + pixel / width * patches.rows.stride * patches.padded_line + pixel % width;
      const auto start_of = [&](int64_t term) {
        return patch + term / patches.run * patches.run_step + term % patches.run;
      };
      for (int64_t term = 0; term < patches.size; term += 2) {
        const BFloat16* const first = start_of(term);
        const BFloat16* const second = term + 1 < patches.size ? start_of(term + 1) : nullptr;
        float* const plane = to + term / 2 * patches.plane + index;
        for (int64_t i = 0; i < count; i += S::lanes) {
          typename S::Floats low;
          typename S::Floats high{};
          S::load(low, first + i);
          if (second != nullptr) S::load(high, second + i);
          S::store(plane + i, reinterpret_cast<typename S::Floats>(reinterpret_cast<Bits>(low) >> 16 |
                                                                   reinterpret_cast<Bits>(high)));
        }
      }
    }
  });
}

/// Room for the filters as one right side, with so many lines.
Tensor room_for(const PanelColumns& columns, int64_t lines) {
  return allocate({columns.count, staggered(lines * line_words(columns.width))}, DType::float32,
                  Device::cpu());
}

Panels panels_in(const Tensor& room, const PanelColumns& columns, Words words) {
  return {elements<float>(room), words, columns.width, columns.count, room.size(1), columns.missing};
}

/// A task is a band of rows of one image.
class Forward {
 public:
  Forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, Tensor bias, Tensor y)
      : shape_(shape),
        words_(words_for(x.dtype())),
        x_(words_ == Words::floats ? widened(x) : x),
        bias_(std::move(bias)),
        y_(std::move(y)) {
    // Each filter gets a 0 to fill its last word.
    const int64_t terms = depth_ * (words_ == Words::floats ? 1 : 2);
    const Tensor even = zeros({filters_, terms}, {weight.dtype()});
    const int64_t size = element_size(weight.dtype());
    for (int64_t k = 0; k < filters_; ++k) {
      std::copy_n(elements<std::byte>(weight) + k * patches_.size * size, patches_.size * size,
                  elements<std::byte>(even) + k * terms * size);
    }
    pack_columns(even, 0, terms, terms, right_);
    if (reads_in_place_) {
      patches_.for_each({0, band_ * shape.columns.out},
                        [&](int64_t, int64_t offset) { a_rows_.push_back(offset); });
      for (int64_t row = 0; row < shape.rows.kernel; ++row)
        stretches_.push_back({row * patches_.run_step, row * patches_.run, patches_.run});
    } else {
      a_rows_ = multiples(patches_.block, has_planes_ ? 1 : depth_);
      stretches_ = {{0, 0, depth_}};
    }
    c_rows_ = multiples(std::ssize(a_rows_), filters_);
  }

  void run() const {
    const int64_t patch_words = staggered(patches_.plane * depth_ + slack_words);
    const int64_t padded_words = reach(shape_.rows, band_) * patches_.padded_line + slack_words;
    const int64_t workers = workers_for(shape_);
    const int64_t size = element_size(x_.dtype());
    Tasks tasks(workers, shape_.batch * bands_);
    for_each_worker(workers, patch_words + padded_words, [&](int64_t worker, float* scratch) {
      auto* const padded = reinterpret_cast<std::byte*>(scratch + patch_words);
      tasks.work(worker, [&](int64_t task) {
        const int64_t image = task / bands_;
        const Span rows = piece(shape_.rows.out, bands_, task % bands_);
        const int64_t top = rows.begin * shape_.rows.stride;
        pad_rows(patches_, elements<std::byte>(x_) + image * shape_.rows.in * patches_.line * size, size,
                 {top, top + reach(shape_.rows, length(rows))}, padded);
        const int64_t first = (image * shape_.rows.out + rows.begin) * shape_.columns.out;
        const int64_t count = length(rows) * shape_.columns.out;
        if (reads_in_place_) return multiply_short(product_of(padded, first, count), nullptr, 0, 0);
        for_each_block({0, count}, patches_.block, [&](Span pixels, bool) {
          multiply_patches(padded, pixels, first + pixels.begin, scratch);
        });
      });
    });
  }

 private:
  Ahead results(int64_t first, int64_t count) const {
    return block_of(y_, filters_, {first, first + count}, {0, filters_});
  }

  /// It gives `count` pixels from `first` on.
  PanelProduct product_of(const void* a, int64_t first, int64_t count) const {
    constexpr int64_t pixels_ahead = 64;
    return {.stretches = stretches_,
            .a = a,
            .a_rows = std::span(a_rows_).first(count),
            .a_step = has_planes_ ? patches_.plane : 1,
            .b = right_,
            .c = elements<std::byte>(y_) + first * filters_ * element_size(y_.dtype()),
            .c_rows = c_rows_.data(),
            .c_dtype = y_.dtype(),
            .bias = elements<float>(bias_),
            .c_is_cached = true,
            .ahead = {results(first + pixels_ahead, count)}};
  }

  /// `pixels` count within the band, and `first` is the first of them within the batch.
  void multiply_patches(const std::byte* padded, Span pixels, int64_t first, float* scratch) const {
    const int64_t size = element_size(x_.dtype());
    const int64_t count = length(pixels);
    PanelProduct product = product_of(scratch, first, count);
    const bool is_short = is_short_in_pairs(product);
    if (has_planes_) {
      write_planes(patches_, reinterpret_cast<const BFloat16*>(padded), pixels, scratch);
    } else {
      const auto write = patches_.run * size <= 16 ? write_patches<16> : write_patches<line_bytes>;
      write(patches_, padded, size, pixels, scratch, depth_,
            depth_ < 12 && !is_short ? results(first, count) : Ahead());
    }
    if (is_short) return multiply_short_in_pairs(product);
    // The general product fetches too little to keep up, so it starts on the next block.
    product.ahead = {results(first + count, count)};
    multiply(product);
  }

  ConvShape shape_;
  Words words_;
  Tensor x_;
  Tensor bias_;
  Tensor y_;
  Patches patches_{shape_};
  int64_t filters_ = shape_.out_channels;
  int64_t depth_ = lines_for(patches_.size, words_);
  PanelColumns columns_{filters_, 1};
  Tensor room_ = room_for(columns_, depth_);
  Panels right_ = panels_in(room_, columns_, words_);
  int64_t band_ = std::min(ceil_div(int64_t{1024}, shape_.columns.out), shape_.rows.out);
  int64_t bands_ = ceil_div(shape_.rows.out, band_);
  /// A short product needs no patches, since it takes a row of the filter at a time at little cost.
  bool reads_in_place_ = y_.dtype() == DType::float32 && filters_ == columns_.width &&
                         is_short_product(shape_.rows.out / bands_ * shape_.columns.out, depth_);
  bool has_planes_ = words_ == Words::bfloat16_pairs && shape_.in_channels == 1 && shape_.columns.stride == 1;
  std::vector<Stretch> stretches_;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> c_rows_;
};

/// Adds each patch to the place that it stands for.
void add_patches(const Patches& patches, const float* from, Span pixels, float* padded) {
  with_wide_simd([=]<class S>(S) {
    patches.for_each(pixels, [=](int64_t index, int64_t offset) __attribute__((always_inline)) {
      for (int64_t row = 0; row < patches.rows.kernel; ++row) {
        const float* const run = from + index * patches.size + row * patches.run;
        for (int64_t i = 0; i < patches.run; i += S::lanes) {
          typename S::Floats part;
          Partial<S>::load(part, run + i, std::min(S::lanes, patches.run - i));
          S::store_or_add(padded + offset + row * patches.run_step + i, part, true);
        }
      }
    });
  });
}

/// Writes what lies within the padding.
void unpad(const Patches& patches, const float* padded, float* image, bool accumulate) {
  for (int64_t row = 0; row < patches.rows.in; ++row, image += patches.line) {
    const float* const inside = padded + (row + patches.rows.padding) * patches.padded_line + patches.margin;
    for (int64_t i = 0; i < patches.line; ++i) image[i] = inside[i] + (accumulate ? image[i] : 0);
  }
}

/// The product gives the gradient of each patch. `out` is float32.
void spread_gradient(const ConvShape& shape, const Tensor& gradient, const Tensor& weight,
                     const GradOut& out) {
  const Patches patches(shape);
  const int64_t filters = shape.out_channels;
  const Words words = filters % 2 == 0 ? words_for(gradient.dtype()) : Words::floats;
  const Tensor grad = words == Words::floats ? widened(gradient) : gradient;
  const Stretch whole{0, 0, lines_for(filters, words)};
  const PanelColumns columns(patches.size, 1);
  const Tensor room = room_for(columns, whole.depth);
  const Panels right = panels_in(room, columns, words);
  pack_rows(weight, multiples(filters, patches.size), 0, right);

  const int64_t pixels = shape.rows.out * shape.columns.out;
  const int64_t patch_words = staggered(patches.block * patches.size);
  const int64_t padded_words = (shape.rows.in + 2 * shape.rows.padding) * patches.padded_line + slack_words;
  const std::vector<int64_t> a_rows = multiples(patches.block, whole.depth);
  const std::vector<int64_t> c_rows = multiples(patches.block, patches.size);
  const int64_t workers = std::min(workers_for(shape), shape.batch);
  Tasks images(workers, shape.batch);
  for_each_worker(workers, patch_words + padded_words, [&](int64_t worker, float* scratch) {
    float* const padded = scratch + patch_words;
    images.work(worker, [&](int64_t image) {
      std::fill_n(padded, padded_words, 0);
      for_each_block({0, pixels}, patches.block, [&](Span block, bool) {
        const int64_t first = image * pixels + block.begin;
        multiply({.stretches = {&whole, 1},
                  .a = elements<float>(grad) + first * whole.depth,
                  .a_rows = std::span(a_rows).first(length(block)),
                  .b = right,
                  .c = scratch,
                  .c_rows = c_rows.data(),
                  .c_is_cached = true,
                  .ahead = {block_of(grad, filters, {first + length(block), first + 2 * length(block)},
                                     {0, filters})}});
        add_patches(patches, scratch, block, padded);
      });
      unpad(patches, padded, elements<float>(out.tensor) + image * shape.rows.in * patches.line,
            out.accumulate);
    });
  });
}

struct Thin final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass pass) const override {
    if (!supports(Feature::avx2) || shape.groups > 1 || shape.rows.kernel * shape.columns.kernel == 1)
      return false;
    // All passes go image by image, which is slow on small maps.
    if (shape.rows.out * shape.columns.out < 49) return false;
    // The direct weight gradient needs many channels to fill its panels.
    if (pass == ConvPass::weight_gradient) return shape.in_channels < 32;
    // The input gradient has a task for each image, and is about four times as quick as the direct one.
    if (pass == ConvPass::input_gradient && 4 * shape.batch < get_num_threads()) return false;
    return shape.in_channels < 12 && shape.columns.dilation == 1;
  }

  bool takes_bfloat16() const override { return true; }

  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    Forward(shape, x, weight, widened(bias), y).run();
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    with_wide_result(out, [&]<class>(const GradOut& wide) { spread_gradient(shape, grad, weight, wide); });
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    thin_weight_gradient(shape, grad, x, out);
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::thin() { return instance<Thin>; }

}  // namespace wick::cpu
