// Each pixel of the result is a row of a product, which reads its taps where they lie in the padded images.
// One image has so few pixels that the filters come from memory, so each block of them fetches the next.
#include <array>

#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace {

constexpr int64_t vector_words = 16;
constexpr int64_t widest_panel = 64;
/// A longer sum goes in blocks, so that a block of pixels and two of filters fit the second-level cache.
constexpr int64_t most_depth = 512;
/// Filters up to this size stay in that cache, and then few pixels at a time keep the rest in the first.
constexpr int64_t resident_words = 64 * 1024;
constexpr int64_t few_rows = 48;
constexpr int64_t many_rows = 204;

/// The filters in panels of whole vectors. They have nearly one width, since a narrow one is slow.
struct Columns {
  explicit Columns(int64_t filters)
      : vectors(ceil_div(filters, vector_words)),
        panels(supports(Feature::avx512) ? ceil_div(vectors, widest_panel / vector_words) : vectors) {}

  /// The last may reach beyond the filters.
  Span operator[](int64_t panel) const {
    const Span own = piece(vectors, panels, panel);
    return {own.begin * vector_words, own.end * vector_words};
  }

  int64_t vectors;
  int64_t panels;
};

constexpr std::array<int64_t, many_rows> sum_rows = [] {
  std::array<int64_t, many_rows> rows{};
  for (int64_t i = 0; i < many_rows; ++i) rows[i] = i * widest_panel;
  return rows;
}();

/// The images within a border of zeros.
Tensor padded(const ConvShape& shape, const Tensor& x) {
  const int64_t top = shape.rows.padding;
  const int64_t left = shape.columns.padding;
  if (top == 0 && left == 0) return x;
  const int64_t height = shape.rows.in + 2 * top;
  Tensor result = allocate({shape.batch, shape.in_channels, height, shape.columns.in + 2 * left},
                           DType::float32, Device::cpu(), MemoryFormat::channels_last);
  const int64_t margin = left * shape.in_channels;
  const int64_t line = shape.columns.in * shape.in_channels;
  parallel_for(shape.batch * height, line,
               [&, from = elements<float>(x), to = elements<float>(result)](int64_t first, int64_t last) {
                 for (int64_t index = first; index < last; ++index) {
                   float* const out = to + index * (line + 2 * margin);
                   const int64_t row = index % height - top;
                   if (row < 0 || row >= shape.rows.in) {
                     std::fill_n(out, line + 2 * margin, 0.0F);
                     continue;
                   }
                   const float* const in = from + (index / height * shape.rows.in + row) * line;
                   std::fill_n(std::copy_n(in, line, std::fill_n(out, margin, 0.0F)), margin, 0.0F);
                 }
               });
  return result;
}

class Products {
 public:
  Products(const ConvShape& shape, const Tensor& x, const Tensor& filters, const FoldedEpilogue& epilogue)
      : shape_(shape), images_(padded(shape, x)), filters_(elements<float>(filters)), epilogue_(epilogue) {
    const int64_t channels = shape.in_channels;
    for_each_block({0, depth_}, most_depth, [&](Span lines, bool) {
      Block& block = blocks_.emplace_back(Block{lines, {}});
      for (int64_t tap = lines.begin / channels; tap * channels < lines.end; ++tap) {
        const int64_t pixel = tap / shape.columns.kernel * shape.rows.dilation * width_ +
                              tap % shape.columns.kernel * shape.columns.dilation;
        const int64_t begin = std::max(lines.begin, tap * channels);
        const int64_t end = std::min(lines.end, (tap + 1) * channels);
        append(block.stretches, {(pixel - tap) * channels + begin, begin, end - begin}, 1);
      }
    });
  }

  /// A task is a chunk of pixels times one panel or all. A worker's own tasks read all of the images or all
  /// of the filters, whichever are the smaller.
  void run() const {
    // A lone pixel takes about as long as several, since it waits for the filters.
    const int64_t workers = workers_worth(std::max<int64_t>(pixels_, 16) * filter_words_ / 16);
    const int64_t panels = columns_.panels;
    if (images_.numel() > filter_words_ && filter_words_ <= resident_words) {
      const int64_t chunks = ceil_div(pixels_, few_rows);
      return for_each_task(workers, chunks, [=, this](int64_t chunk) {
        compute({0, panels}, piece(pixels_, chunks, chunk), chunk > 0);
      });
    }
    int64_t chunks = ceil_div(pixels_, many_rows);
    const bool by_pixels = images_.numel() > filter_words_;
    // The tasks must be many, or as much work for each worker. Panels may differ in width.
    const bool is_ragged = by_pixels && columns_.vectors % panels != 0;
    const auto is_even = [&] { return (is_ragged ? chunks : panels * chunks) % workers == 0; };
    while (!is_even() && panels * chunks < 8 * workers && pixels_ / (chunks + 1) >= 12) ++chunks;
    for_each_task(workers, panels * chunks, [=, this](int64_t task) {
      const int64_t panel = by_pixels ? task % panels : task / chunks;
      compute({panel, panel + 1}, piece(pixels_, chunks, by_pixels ? task / panels : task % chunks), false);
    });
  }

 private:
  /// A part of the sum.
  struct Block {
    Span lines;
    std::vector<Stretch> stretches;
  };

  /// Meanwhile it fetches the next filters or, if it `has_filters` in the cache, the next pixels.
  void compute(Span panels, Span pixels, bool has_filters) const {
    std::array<int64_t, many_rows> offsets;
    const std::span<int64_t> rows = std::span(offsets).first(length(pixels));
    find_pixels(pixels.begin, rows);
    const int64_t next = pixels.end * epilogue_.channels;
    const int64_t results = length(pixels) * epilogue_.channels;
    const Ahead next_results(epilogue_.y + next, results);
    const Ahead next_operands =
        epilogue_.residual != nullptr && epilogue_.channels >= depth_
            ? Ahead(epilogue_.residual + next, results)
            : Ahead(source_ + last_tap() + rows.back(), rows.back() - rows.front() + shape_.in_channels);
    const int64_t steps = length(panels) * std::ssize(blocks_);
    float* const sums = thread_scratch(length(pixels) * widest_panel);
    for (int64_t panel = panels.begin, step = 0; panel < panels.end; ++panel) {
      const Span columns = columns_[panel];
      const float* const filters = filters_ + columns.begin * depth_;
      if (!has_filters) {
        // One vector more, since these need not start on a cache line.
        for (const float* factors : {epilogue_.scale, epilogue_.shift})
          prefetch(factors + columns.begin, (length(columns) + vector_words) * sizeof(float), 0);
      }
      for (const auto& [lines, stretches] : blocks_) {
        const bool is_last = panel + 1 == columns_.panels && lines.end == depth_;
        const Ahead next_filters(is_last ? filters_ : filters + lines.end * length(columns),
                                 length(lines) * length(columns));
        const PanelProduct product{
            .stretches = stretches,
            .a = source_,
            .a_rows = rows,
            .b = filters,
            .width = length(columns),
            .c = sums,
            .c_rows = sum_rows.data(),
            .accumulate = lines.begin > 0,
            .ahead = has_filters
                         ? std::array{next_operands.piece(steps, step), next_results.piece(steps, step)}
                         : std::array{next_filters.piece(2, 0), next_filters.piece(2, 1)}};
        if (in_registers_ && lines.end == depth_) {
          multiply(product, epilogue_, pixels.begin, columns.begin);
        } else {
          multiply(product);
        }
        ++step;
      }
      if (!in_registers_)
        epilogue_.apply(sums, widest_panel, pixels,
                        {columns.begin, std::min(columns.end, epilogue_.channels)});
    }
  }

  /// How far the last row of taps lies beyond the first.
  int64_t last_tap() const {
    return (shape_.rows.kernel - 1) * shape_.rows.dilation * width_ * shape_.in_channels;
  }

  /// Where the first tap of each pixel lies, from pixel `first` on.
  void find_pixels(int64_t first, std::span<int64_t> offsets) const {
    int64_t column = first % shape_.columns.out;
    int64_t row = first / shape_.columns.out % shape_.rows.out;
    int64_t image = first / shape_.columns.out / shape_.rows.out;
    const int64_t step = shape_.columns.stride * shape_.in_channels;
    while (!offsets.empty()) {
      const int64_t start =
          (image * height_ + row * shape_.rows.stride) * width_ * shape_.in_channels + column * step;
      const int64_t count = std::min(std::ssize(offsets), shape_.columns.out - column);
      for (int64_t i = 0; i < count; ++i) offsets[i] = start + i * step;
      offsets = offsets.subspan(count);
      column = 0;
      if (++row < shape_.rows.out) continue;
      row = 0;
      ++image;
    }
  }

  ConvShape shape_;
  Tensor images_;
  const float* filters_;
  FoldedEpilogue epilogue_;
  bool in_registers_ = fits_registers(epilogue_);
  const float* source_ = elements<float>(images_);
  int64_t height_ = images_.size(2);
  int64_t width_ = images_.size(3);
  int64_t pixels_ = shape_.batch * shape_.rows.out * shape_.columns.out;
  int64_t depth_ = shape_.rows.kernel * shape_.columns.kernel * shape_.in_channels;
  int64_t filter_words_ = depth_ * shape_.out_channels;
  Columns columns_{shape_.out_channels};
  std::vector<Block> blocks_;
};

struct PackedDirect final : PackedConv {
  bool takes(const ConvShape& shape) const override { return shape.groups == 1 && supports(Feature::avx2); }

  /// Panels with a line for each tap and channel.
  Tensor pack(const Tensor& weight) const override {
    const int64_t count = weight.size(0);
    const int64_t depth = weight.numel() / count;
    const Columns columns(count);
    Tensor filters = allocate({columns.vectors * vector_words, depth}, DType::float32, Device::cpu());
    parallel_for(columns.panels, depth * vector_words, [&](int64_t first, int64_t last) {
      for (int64_t panel = first; panel < last; ++panel) {
        const Span own = columns[panel];
        const Panels to{elements<float>(filters) + own.begin * depth, Words::floats, length(own), 1, 0};
        if (own.end <= count) {
          pack_columns(weight, own.begin * depth, depth, depth, to);
          continue;
        }
        const Tensor whole = allocate({length(own), depth}, DType::float32, Device::cpu());
        const float* const from = elements<float>(weight);
        std::fill_n(std::copy(from + own.begin * depth, from + count * depth, elements<float>(whole)),
                    (own.end - count) * depth, 0.0F);
        pack_columns(whole, 0, depth, depth, to);
      }
    });
    return filters;
  }

  void convolve(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                const FoldedEpilogue& epilogue, const Tensor& /*y*/) const override {
    Products(shape, x, filters, epilogue).run();
  }
};

}  // namespace

const PackedConv& PackedConv::direct() { return instance<PackedDirect>; }

}  // namespace wick::cpu
