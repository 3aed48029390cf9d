// Convolution without a patch matrix and without products with padding. In the forward pass and the input
// gradient, each pixel of the result is a row of a product, which reads its taps where they lie. Pixels that
// have the same taps are multiplied together.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

/// The packed filters that stay in the second-level cache while all pixels pass over them.
constexpr int64_t block_words = 64 * 1024;
/// About so many pixels are sorted by their taps at a time.
constexpr int64_t chunk_pixels = 384;

/// The positions of the result along one axis, in groups that have the same taps.
struct Axis {
  /// A tap, and how far its source lies from that of the group's first tap.
  using Taps = std::vector<std::pair<int64_t, int64_t>>;

  Axis(const Window& window, ConvPass pass)
      : sources(pass == ConvPass::forward ? window.in : window.out),
        size(pass == ConvPass::forward ? window.out : window.in),
        is_used(window.kernel) {
    for (int64_t position = 0; position < size; ++position) {
      Taps taps;
      int64_t first = 0;
      for (int64_t tap = 0; tap < window.kernel; ++tap) {
        int64_t source = window.source(position, tap);
        if (pass != ConvPass::forward) {
          const int64_t distance = position - window.source(0, tap);
          source = distance % window.stride == 0 ? distance / window.stride : -1;
        }
        if (source < 0 || source >= sources) continue;
        if (taps.empty()) first = source;
        taps.emplace_back(tap, source - first);
        is_used[tap] = true;
      }
      group_of.push_back(std::ranges::find(groups, taps) - groups.begin());
      if (group_of.back() == std::ssize(groups)) groups.push_back(taps);
      first_source.push_back(first);
    }
  }

  int64_t sources;
  int64_t size;
  std::vector<bool> is_used;
  std::vector<Taps> groups;
  std::vector<int64_t> group_of;
  std::vector<int64_t> first_source;
};

/// Pixels that have the same taps.
struct Region {
  std::vector<Stretch> stretches;
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;
};

/// The memory a dozen pixels beyond `offsets`, which count in `unit` bytes. It is nothing unless most of it
/// will be used, which is about `pixels` pixels for each offset.
Ahead coming(const Tensor& tensor, const std::vector<int64_t>& offsets, int64_t unit, int64_t pixels) {
  const int64_t pixel = tensor.size(1) * element_size(tensor.dtype());
  const int64_t bytes = (offsets.back() - offsets.front()) * unit + pixel;
  if (2 * bytes > 3 * std::ssize(offsets) * pixels * pixel) return {};
  Ahead ahead(elements<std::byte>(tensor) + offsets.front() * unit, bytes);
  ahead.address += 12 * pixels * pixel;
  return ahead;
}

class Gather {
 public:
  Gather(const ConvShape& shape, ConvPass pass, const Tensor& source, const Tensor& weight,
         const Tensor& bias, const GradOut& out)
      : pass_(pass),
        rows_(shape.rows, pass),
        columns_(shape.columns, pass),
        words_(source.size(1) % 2 == 0 ? words_for(source.dtype()) : Words::floats),
        source_(words_ == Words::floats ? widened(source) : source),
        weight_(weight),
        bias_(widened(bias)),
        out_(out),
        depth_(lines_for(source.size(1), words_)),
        channels_(out.tensor.size(1)),
        width_(panel_width(channels_)),
        workers_(workers_for(shape)),
        new_pixels_(pass == ConvPass::forward ? std::min(shape.rows.kernel, shape.rows.stride) *
                                                    std::min(shape.columns.kernel, shape.columns.stride)
                                              : 1) {
    for (int64_t r = 0; r < shape.rows.kernel; ++r) {
      for (int64_t s = 0; s < shape.columns.kernel; ++s) {
        if (rows_.is_used[r] && columns_.is_used[s]) taps_.push_back(r * shape.columns.kernel + s);
      }
    }
    for (const Axis::Taps& down : rows_.groups) {
      for (const Axis::Taps& across : columns_.groups) {
        Region& region = regions_.emplace_back();
        for (const auto& [r, below] : down) {
          for (const auto& [s, beside] : across) {
            const int64_t slot = std::ranges::find(taps_, r * shape.columns.kernel + s) - taps_.begin();
            append(region.stretches, {(below * columns_.sources + beside) * depth_, slot * depth_, depth_},
                   1);
          }
        }
      }
    }
  }

  /// A unit of work is a chunk of pixels times a block of panels. Each worker packs the blocks that it meets.
  void run() const {
    const int64_t panel_words = std::ssize(taps_) * depth_ * width_;
    const int64_t stride = staggered(panel_words);
    const int64_t panels = channels_ / width_;
    const int64_t blocks = std::clamp<int64_t>(ceil_div(panels * panel_words, block_words), 1, panels);
    const int64_t lines = out_.tensor.size(0) * rows_.size;
    const int64_t chunks = ceil_div(lines * columns_.size, chunk_pixels * workers_) * workers_;
    for_each_worker(workers_, ceil_div(panels, blocks) * stride, [&](int64_t worker, float* scratch) {
      std::vector<Region> regions = regions_;
      const Span units = piece(blocks * chunks, workers_, worker);
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const Span block = piece(panels, blocks, unit / chunks);
        const Panels filters{scratch, words_, width_, block.end - block.begin, stride};
        if (unit == units.begin || unit % chunks == 0) {
          for (int64_t slot = 0; slot < std::ssize(taps_); ++slot)
            pack_tap(weight_, pass_, taps_[slot], block.begin * width_, filters.from_line(slot * depth_));
        }
        sort_pixels(piece(lines, chunks, unit % chunks), regions);
        for (const Region& region : regions) multiply_region(region, filters, block.begin * width_);
      }
    });
  }

 private:
  void sort_pixels(Span lines, std::vector<Region>& regions) const {
    for (Region& region : regions) {
      region.sources.clear();
      region.targets.clear();
    }
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t row = line % rows_.size;
      const int64_t first = (line / rows_.size * rows_.sources + rows_.first_source[row]) * columns_.sources;
      Region* const across = &regions[rows_.group_of[row] * columns_.groups.size()];
      for (int64_t column = 0; column < columns_.size; ++column) {
        Region& region = across[columns_.group_of[column]];
        region.sources.push_back((first + columns_.first_source[column]) * depth_);
        region.targets.push_back((line * columns_.size + column) * channels_);
      }
    }
  }

  void multiply_region(const Region& region, const Panels& filters, int64_t column) const {
    const DType dtype = out_.tensor.dtype();
    if (region.sources.empty()) return;
    multiply({.words = words_,
              .stretches = region.stretches,
              .a = source_.data_ptr(),
              .a_rows = region.sources,
              .b = filters.data,
              .width = width_,
              .panels = filters.count,
              .panel_stride = filters.stride,
              .c = elements<std::byte>(out_.tensor) + column * element_size(dtype),
              .c_rows = region.targets.data(),
              .c_dtype = dtype,
              .bias = bias_.defined() ? elements<float>(bias_) + column : nullptr,
              .accumulate = out_.accumulate,
              .ahead = {coming(source_, region.sources, sizeof(float), new_pixels_),
                        coming(out_.tensor, region.targets, element_size(dtype),
                               filters.count * width_ == channels_ ? 1 : 0)}});
  }

  ConvPass pass_;
  Axis rows_;
  Axis columns_;
  Words words_;
  Tensor source_;
  Tensor weight_;
  Tensor bias_;
  GradOut out_;
  /// The words in a pixel of the source.
  int64_t depth_;
  int64_t channels_;
  int64_t width_;
  int64_t workers_;
  /// Those of the source that a pixel reads and its neighbours before it did not.
  int64_t new_pixels_;
  /// Those that any pixel has. On a small map the others meet only padding.
  std::vector<int64_t> taps_;
  std::vector<Region> regions_;
};

struct Direct final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass pass) const override {
    const int64_t columns = pass == ConvPass::input_gradient ? shape.in_channels : shape.out_channels;
    return shape.groups == 1 && panel_width(columns) > 0;
  }

  bool takes_bfloat16() const override { return true; }

  void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    Gather(shape, ConvPass::forward, x, weight, bias, {y}).run();
  }

  void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                      const GradOut& out) const override {
    Gather(shape, ConvPass::input_gradient, grad, weight, {}, out).run();
  }

  void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                       const GradOut& out) const override {
    direct_weight_gradient(shape, grad, x, out);
  }
};

}  // namespace

const ConvAlgorithm& ConvAlgorithm::direct() { return instance<Direct>; }

}  // namespace wick::cpu
