// Each pixel of the result is a row of a product, which reads its taps where they lie in the padded images.
// One image has so few pixels that the filters come from memory, so each block of them fetches the next.
#include "wick/ops/cpu/packed_direct.h"

#include <array>

#include "wick/ops/cpu/channel_gates.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/ops/cpu/short_product.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {
namespace {

constexpr int64_t vector_words = FilterPanels::vector_words;
constexpr int64_t widest_panel = FilterPanels::widest;
/// Filters up to this size stay in the second-level cache, and then few pixels at a time keep the rest in the
/// first.
constexpr int64_t resident_words = 64 * 1024;
constexpr int64_t chunk_words = 6 * 1024;
constexpr int64_t few_rows = 56;
constexpr int64_t many_rows = DirectProducts::most_pixels;

constexpr std::array<int64_t, many_rows> sum_rows = [] {
  std::array<int64_t, many_rows> rows{};
  for (int64_t i = 0; i < many_rows; ++i) rows[i] = i * widest_panel;
  return rows;
}();

int64_t filter_words(const ConvShape& shape) {
  return shape.rows.kernel * shape.columns.kernel * shape.in_channels * shape.out_channels;
}

bool images_outweigh_filters(const ConvShape& shape) {
  return shape.batch * shape.in_channels * shape.rows.in * shape.columns.in > filter_words(shape);
}

bool filters_are_resident(const ConvShape& shape) {
  return images_outweigh_filters(shape) && filter_words(shape) <= resident_words;
}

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

struct PackedDirect final : PackedConv {
  bool takes(const ConvShape& shape) const override { return shape.groups == 1 && supports(Feature::avx2); }

  /// Panels with a line for each tap and channel.
  Tensor pack(const Tensor& weight) const override {
    const int64_t count = weight.size(0);
    const int64_t depth = weight.numel() / count;
    const FilterPanels columns(count, supports(Feature::avx512));
    Tensor filters = allocate({columns.vectors * vector_words, depth}, DType::float32, Device::cpu());
    parallel_for(columns.count, depth * vector_words, [&](int64_t first, int64_t last) {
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
    DirectProducts(shape, x, filters, epilogue).run();
  }
};

}  // namespace

FilterPanels::FilterPanels(int64_t filters, bool are_wide)
    : vectors(ceil_div(filters, vector_words)),
      count(are_wide ? ceil_div(vectors, widest / vector_words) : vectors) {
  // An even number is shared out better, and three vectors are as fast as four.
  if (count % 2 != 0 && vectors >= 3 * (count + 1)) ++count;
}

Span FilterPanels::operator[](int64_t panel) const {
  const Span own = piece(vectors, count, panel);
  return {own.begin * vector_words, own.end * vector_words};
}

DirectProducts::DirectProducts(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                               const FoldedEpilogue& epilogue)
    : shape_(shape),
      images_(padded(shape, x)),
      filters_(elements<float>(filters)),
      epilogue_(epilogue),
      in_registers_(fits_registers(epilogue)),
      source_(elements<float>(images_)),
      panels_(shape.out_channels, supports(Feature::avx512)) {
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

bool DirectProducts::takes_gates(const ConvShape& shape) {
  // Otherwise each pixel would be gated again for each panel.
  return is_pointwise(shape) && filters_are_resident(shape);
}

/// A task is a chunk of pixels times one panel or all. A worker's own tasks read all of the images or all
/// of the filters, whichever are the smaller.
void DirectProducts::run(const float* gates) const {
  // A lone pixel takes about as long as several, since it waits for the filters.
  const int64_t workers = workers_worth(std::max<int64_t>(pixels_, 16) * filter_words(shape_) / 16);
  const int64_t panels = panels_.count;
  if (filters_are_resident(shape_)) {
    const int64_t rows =
        std::clamp(chunk_words / (shape_.in_channels + shape_.out_channels), few_rows, many_rows);
    const int64_t chunks = std::min(ceil_div(pixels_, rows * workers) * workers, pixels_);
    return for_each_task(workers, chunks, [=, this](int64_t chunk) {
      compute({0, panels}, piece(pixels_, chunks, chunk), chunk > 0, gates);
    });
  }
  int64_t chunks = ceil_div(pixels_, many_rows);
  const bool by_pixels = images_outweigh_filters(shape_);
  // The tasks must be many, or as much work for each worker. Panels may differ in width.
  const bool is_ragged = by_pixels && panels_.vectors % panels != 0;
  const auto is_even = [&] { return (is_ragged ? chunks : panels * chunks) % workers == 0; };
  while (!is_even() && panels * chunks < 8 * workers && pixels_ / (chunks + 1) >= 12) ++chunks;
  for_each_task(workers, panels * chunks, [=, this](int64_t task) {
    const int64_t panel = by_pixels ? task % panels : task / chunks;
    compute({panel, panel + 1}, piece(pixels_, chunks, by_pixels ? task / panels : task % chunks), false);
  });
}

/// Meanwhile it fetches the next filters or, if it `has_filters` in the cache, the next pixels.
void DirectProducts::compute(Span panels, Span pixels, bool has_filters, const float* gates) const {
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
  float* const sums = thread_scratch(length(pixels) * (widest_panel + (gates != nullptr ? depth_ : 0)));
  const float* source = source_;
  if (gates != nullptr) {
    float* const gated = sums + length(pixels) * widest_panel;
    gate_pixels(source_, gates, height_ * width_, depth_, pixels, {0, depth_}, gated);
    for (int64_t& row : rows) row -= pixels.begin * depth_;
    source = gated;
  }
  for (int64_t panel = panels.begin, step = 0; panel < panels.end; ++panel) {
    const Span columns = panels_[panel];
    float* const filters = filters_ + columns.begin * depth_;
    if (!has_filters) {
      // One vector more, since these need not start on a cache line.
      for (const float* factors : {epilogue_.scale, epilogue_.shift})
        prefetch(factors + columns.begin, (length(columns) + vector_words) * sizeof(float), 0);
    }
    for (const auto& [lines, stretches] : blocks_) {
      const bool is_last = panel + 1 == panels_.count && lines.end == depth_;
      // A lone pixel has no arithmetic to hide the fetching behind.
      const Ahead next_filters(is_last ? filters_ : filters + lines.end * length(columns),
                               pixels_ > 1 ? length(lines) * length(columns) : 0);
      const PanelProduct product{
          .stretches = stretches,
          .a = source,
          .a_rows = rows,
          .b = {filters, Words::floats, length(columns)},
          .c = sums,
          .c_rows = sum_rows.data(),
          .accumulate = lines.begin > 0,
          .ahead = has_filters ? std::array{next_operands.piece(steps, step), next_results.piece(steps, step)}
                               : std::array{next_filters, Ahead()}};
      if (lines.end == depth_) {
        finish(product, epilogue_, pixels.begin, columns);
      } else {
        multiply(product);
      }
      ++step;
    }
  }
}

/// Multiplies the last block of a sum, and writes these columns from `pixel` on.
void DirectProducts::finish(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel,
                            Span columns) const {
  const int64_t rows = std::ssize(product.a_rows);
  if (is_short_product(rows, depth_)) {
    multiply_short(product, in_registers_ ? &epilogue : nullptr, pixel, columns.begin);
  } else if (in_registers_) {
    multiply(product, epilogue, pixel, columns.begin);
  } else {
    multiply(product);
  }
  if (!in_registers_)
    epilogue.apply(static_cast<const float*>(product.c), widest_panel, {pixel, pixel + rows},
                   {columns.begin, std::min(columns.end, epilogue.channels)});
}

void DirectProducts::write_part(Span columns, Span pixels, float* to, float* scratch, Ahead ahead) const {
  // Columns beyond the filters are written too, so that each pixel starts on a cache line.
  std::array<float, widest_panel> scale{}, shift{};
  const int64_t count = std::min(columns.end, shape_.out_channels) - columns.begin;
  std::copy_n(epilogue_.scale + columns.begin, count, scale.begin());
  std::copy_n(epilogue_.shift + columns.begin, count, shift.begin());
  const FoldedEpilogue epilogue{scale.data(),         shift.data(), nullptr,
                                epilogue_.activation, to,           length(columns)};
  const int64_t width = supports(Feature::avx512) ? length(columns) : vector_words;
  for_each_block({0, length(pixels)}, many_rows, [&](Span block, bool) {
    std::array<int64_t, many_rows> offsets;
    const std::span<int64_t> rows = std::span(offsets).first(length(block));
    find_pixels(pixels.begin + block.begin, rows);
    const Ahead next_pixels(source_ + last_tap() + rows.back(),
                            rows.back() - rows.front() + shape_.in_channels);
    const PanelProduct product{.stretches = blocks_.front().stretches,
                               .a = source_,
                               .a_rows = rows,
                               .b = {filters_ + columns.begin * depth_, Words::floats, width,
                                     length(columns) / width, width * depth_},
                               .c = scratch,
                               .c_rows = sum_rows.data(),
                               .ahead = {ahead, next_pixels}};
    finish(product, epilogue, block.begin, {0, length(columns)});
  });
}

Ahead DirectProducts::filters_of(Span columns) const {
  return {filters_ + columns.begin * depth_, length(columns) * depth_};
}

/// How far the last row of taps lies beyond the first.
int64_t DirectProducts::last_tap() const {
  return (shape_.rows.kernel - 1) * shape_.rows.dilation * width_ * shape_.in_channels;
}

/// Where the first tap of each pixel lies, from pixel `first` on.
void DirectProducts::find_pixels(int64_t first, std::span<int64_t> offsets) const {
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

const PackedConv& PackedConv::direct() { return instance<PackedDirect>; }

}  // namespace wick::cpu
