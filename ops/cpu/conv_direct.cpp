// Convolution without a patch matrix and without products with padding. In the forward pass and the input
// gradient, each pixel of the result is a row of a product, which reads its taps where they lie. Pixels that
// have the same taps are multiplied together.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/conv_work.h"
#include "wick/ops/cpu/pixel_groups.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {
namespace {

/// The packed filters that stay in the second-level cache while all pixels pass over them.
constexpr int64_t block_words = 64 * 1024;

/// The memory to prefetch, a dozen pixels beyond `offsets`, which count in `unit` bytes. Each offset uses
/// about `pixels` pixels. The result is empty if much of that memory would go unused.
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
        groups_(shape, pass),
        words_(source.size(1) % 2 == 0 ? words_for(source.dtype()) : Words::floats),
        source_(words_ == Words::floats ? widened(source) : source),
        weight_(weight),
        bias_(widened(bias)),
        out_(out),
        pixel_words_(lines_for(source.size(1), words_)),
        depth_(pixel_words_ / shape.groups),
        channels_(out.tensor.size(1)),
        width_(grouped_panel_width(channels_, shape.groups)),
        workers_(workers_for(shape)),
        new_pixels_(pass == ConvPass::forward ? std::min(shape.rows.kernel, shape.rows.stride) *
                                                    std::min(shape.columns.kernel, shape.columns.stride)
                                              : 1) {
    for (const auto& taps : groups_.taps()) {
      for (const PixelGroups::Tap& tap : taps) taps_.push_back(tap.index);
    }
    std::ranges::sort(taps_);
    taps_.erase(std::unique(taps_.begin(), taps_.end()), taps_.end());
    for (const auto& taps : groups_.taps()) {
      std::vector<Stretch>& stretches = stretches_.emplace_back();
      for (const auto& [index, distance] : taps) {
        const int64_t slot = std::ranges::find(taps_, index) - taps_.begin();
        append(stretches, {distance * pixel_words_, slot * depth_, depth_}, 1);
      }
    }
  }

  /// A unit of work is a chunk of pixels times a block of panels. Each worker packs the blocks that it meets.
  void run() const {
    const int64_t panel_words = std::ssize(taps_) * depth_ * width_;
    const int64_t stride = staggered(panel_words);
    const int64_t panels = channels_ / width_;
    const int64_t blocks = std::clamp<int64_t>(ceil_div(panels * panel_words, block_words), 1, panels);
    const int64_t chunks = groups_.chunks(workers_);
    for_each_worker(workers_, ceil_div(panels, blocks) * stride, [&](int64_t worker, float* scratch) {
      std::vector<PixelGroups::Pixels> sorted;
      const Span units = piece(blocks * chunks, workers_, worker);
      for (int64_t unit = units.begin; unit < units.end; ++unit) {
        const Span block = piece(panels, blocks, unit / chunks);
        const Panels filters{scratch, words_, width_, block.end - block.begin, stride};
        if (unit == units.begin || unit % chunks == 0) {
          for (int64_t slot = 0; slot < std::ssize(taps_); ++slot)
            pack(taps_[slot], block.begin, filters.from_line(slot * depth_));
        }
        groups_.sort(piece(groups_.lines(), chunks, unit % chunks), pixel_words_, channels_, sorted);
        for (size_t group = 0; group < sorted.size(); ++group)
          multiply_group(stretches_[group], sorted[group], filters, block.begin * width_);
      }
    });
  }

 private:
  bool has_channel_groups() const { return depth_ < pixel_words_; }

  void pack(int64_t tap, int64_t first_panel, const Panels& to) const {
    if (pass_ == ConvPass::forward || !has_channel_groups())
      return pack_tap(weight_, pass_, tap, first_panel * width_, to);
    // Each panel sums over the filters of its own group.
    const int64_t filters = weight_.size(0) / (channels_ / width_);
    const int64_t filter = weight_.numel() / weight_.size(0);
    const std::vector<int64_t> rows = multiples(filters, filter);
    for (int64_t panel = 0; panel < to.count; ++panel) {
      pack_rows(weight_, rows, (first_panel + panel) * filters * filter + tap * width_,
                {to.data + panel * to.stride, words_, width_, 1, to.stride});
    }
  }

  void multiply_group(std::span<const Stretch> stretches, const PixelGroups::Pixels& pixels,
                      const Panels& filters, int64_t column) const {
    const DType dtype = out_.tensor.dtype();
    if (pixels.sources.empty()) return;
    const int64_t a_panel_step = has_channel_groups() ? depth_ : 0;
    multiply({.words = words_,
              .stretches = stretches,
              .a = elements<float>(source_) + column / width_ * a_panel_step,
              .a_rows = pixels.sources,
              .a_panel_step = a_panel_step,
              .b = filters.data,
              .width = width_,
              .panels = filters.count,
              .panel_stride = filters.stride,
              .c = elements<std::byte>(out_.tensor) + column * element_size(dtype),
              .c_rows = pixels.targets.data(),
              .c_dtype = dtype,
              .bias = bias_.defined() ? elements<float>(bias_) + column : nullptr,
              .accumulate = out_.accumulate,
              .ahead = {coming(source_, pixels.sources, sizeof(float), new_pixels_),
                        coming(out_.tensor, pixels.targets, element_size(dtype),
                               filters.count * width_ == channels_ ? 1 : 0)}});
  }

  ConvPass pass_;
  PixelGroups groups_;
  Words words_;
  Tensor source_;
  Tensor weight_;
  Tensor bias_;
  GradOut out_;
  int64_t pixel_words_;
  /// The words of a source pixel that one channel of the result reads.
  int64_t depth_;
  int64_t channels_;
  int64_t width_;
  int64_t workers_;
  /// How many pixels of the source a pixel of the result reads that its earlier neighbours did not.
  int64_t new_pixels_;
  /// The taps that at least one pixel uses. On a small map the others meet only padding.
  std::vector<int64_t> taps_;
  /// The stretches of each group of pixels.
  std::vector<std::vector<Stretch>> stretches_;
};

struct Direct final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass pass) const override {
    const bool in_fits = grouped_panel_width(shape.in_channels, shape.groups) > 0;
    const bool out_fits = grouped_panel_width(shape.out_channels, shape.groups) > 0;
    if (shape.groups > 1) return in_fits && out_fits;
    return pass == ConvPass::input_gradient ? in_fits : out_fits;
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
