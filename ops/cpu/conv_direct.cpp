// Convolution without a patch matrix and without products with padding. In the forward pass and the input
// gradient, each pixel of the result is a row of a product, which reads its taps where they lie. Pixels that
// have the same taps are multiplied together.
#include <numeric>
#include <utility>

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
/// A longer sum goes in parts, so that a panel is not much larger than that.
constexpr int64_t most_lines = 1600;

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
        pixels_(shape, pass),
        groups_(shape.groups),
        words_(source.size(1) / groups_ % 2 == 0 ? words_for(source.dtype()) : Words::floats),
        source_(words_ == Words::floats ? widened(source) : source),
        weight_(weight),
        bias_(widened(bias)),
        out_(out),
        pixel_words_(lines_for(source.size(1), words_)),
        depth_(pixel_words_ / groups_),
        channels_(out.tensor.size(1)),
        columns_(channels_, groups_),
        workers_(workers_for(shape)),
        new_pixels_(pass == ConvPass::forward ? std::min(shape.rows.kernel, shape.rows.stride) *
                                                    std::min(shape.columns.kernel, shape.columns.stride)
                                              : 1) {
    for (const auto& taps : pixels_.taps()) {
      for (const PixelGroups::Tap& tap : taps) taps_.push_back(tap.index);
    }
    std::ranges::sort(taps_);
    taps_.erase(std::unique(taps_.begin(), taps_.end()), taps_.end());
    // A result in bfloat16 would be rounded after each part of the sum.
    const int64_t lines = std::ssize(taps_) * depth_;
    const int64_t parts = out.tensor.dtype() == DType::float32 && lines > 0 ? ceil_div(lines, most_lines) : 1;
    for (int64_t part = 0; part < parts; ++part) add_part(piece(lines, parts, part));
  }

  /// A task is a block of panels times some chunks of pixels. Each worker packs the blocks that it meets.
  void run() const {
    // The last part is the longest.
    const int64_t panel_words =
        std::max<int64_t>(length(parts_.back().lines), 1) * line_words(columns_.width);
    const int64_t stride = staggered(panel_words);
    int64_t blocks = ceil_div(columns_.count, std::max<int64_t>(block_words / panel_words, 1));
    // Few pixels are not worth packing a block twice.
    if (pixels_.chunks(1) < workers_)
      blocks = std::min(ceil_div(blocks, workers_) * workers_, columns_.count);
    const int64_t sharers = workers_ / std::gcd(workers_, blocks);
    const int64_t chunks = pixels_.chunks(sharers);
    // With several parts, a task packs each of them, so it takes as many chunks as it may.
    const int64_t shares = parts_.size() > 1 ? sharers : chunks;
    Tasks tasks(workers_, blocks * shares);
    for_each_worker(workers_, ceil_div(columns_.count, blocks) * stride, [&](int64_t worker, float* scratch) {
      std::vector<PixelGroups::Pixels> sorted;
      int64_t packed = -1;
      tasks.work(worker, [&](int64_t task) {
        const Span panels = piece(columns_.count, blocks, task / shares);
        const Panels filters{scratch,        words_, columns_.width,
                             length(panels), stride, columns_.missing_before(panels.end)};
        const Span own = piece(chunks, shares, task % shares);
        for (int64_t part = 0; part < std::ssize(parts_); ++part) {
          const int64_t turn = task / shares * std::ssize(parts_) + part;
          if (std::exchange(packed, turn) != turn) pack(parts_[part].lines, panels.begin, filters);
          for (int64_t chunk = own.begin; chunk < own.end; ++chunk) {
            pixels_.sort(piece(pixels_.lines(), chunks, chunk), pixel_words_, channels_, sorted);
            const bool packs_next = chunk + 1 == (part + 1 < std::ssize(parts_) ? own.end : chunks);
            multiply_chunk(parts_[part], sorted, filters, panels.begin,
                           packs_next ? filters_of(turn + 1, blocks) : Ahead());
          }
        }
      });
    });
  }

 private:
  /// A part of the sum, with the stretches of each group of pixels.
  struct Part {
    Span lines;
    std::vector<std::vector<Stretch>> stretches;
  };

  /// The words of the tap in `slot` that lie within `lines`.
  Span within(Span lines, int64_t slot) const {
    return {std::max<int64_t>(lines.begin - slot * depth_, 0), std::min(lines.end - slot * depth_, depth_)};
  }

  int64_t terms_in_a_word() const { return words_ == Words::floats ? 1 : 2; }

  void add_part(Span lines) {
    Part& part = parts_.emplace_back(Part{lines, {}});
    for (const auto& taps : pixels_.taps()) {
      std::vector<Stretch>& stretches = part.stretches.emplace_back();
      for (const auto& [index, distance] : taps) {
        const int64_t slot = std::ranges::lower_bound(taps_, index) - taps_.begin();
        const Span words = within(lines, slot);
        if (length(words) <= 0) continue;
        append(
            stretches,
            {distance * pixel_words_ + words.begin, slot * depth_ + words.begin - lines.begin, length(words)},
            1);
      }
    }
  }

  void pack(Span lines, int64_t first_panel, const Panels& to) const {
    for (int64_t slot = lines.begin / depth_; slot * depth_ < lines.end; ++slot) {
      const Span words = within(lines, slot);
      pack_tap(weight_, pass_, groups_, taps_[slot],
               {words.begin * terms_in_a_word(), words.end * terms_in_a_word()}, first_panel * columns_.width,
               to.from_line(slot * depth_ + words.begin - lines.begin));
    }
  }

  /// The weights that a turn packs, as far as they are a matrix. Turns count the parts of each block.
  Ahead filters_of(int64_t turn, int64_t blocks) const {
    const int64_t filter = weight_.numel() / weight_.size(0);
    const int64_t taps = filter / weight_.size(1);
    if (turn == blocks * std::ssize(parts_) || groups_ > 1 || taps_.empty()) return {};
    const Span panels = piece(columns_.count, blocks, turn / std::ssize(parts_));
    const Span columns{panels.begin * columns_.width, std::min(panels.end * columns_.width, channels_)};
    const Span lines = parts_[turn % parts_.size()].lines;
    Span terms{lines.begin * terms_in_a_word(), lines.end * terms_in_a_word()};
    if (pass_ == ConvPass::input_gradient) {
      if (taps > 1 && (parts_.size() > 1 || std::ssize(taps_) < taps)) return {};
      return block_of(weight_, weight_.size(1), terms, columns);
    }
    const int64_t skipped = taps_.front() * weight_.size(1);
    return block_of(weight_, filter, columns, {skipped + terms.begin, skipped + terms.end});
  }

  void multiply_chunk(const Part& part, const std::vector<PixelGroups::Pixels>& sorted, const Panels& filters,
                      int64_t first_panel, const Ahead& next_filters) const {
    const DType dtype = out_.tensor.dtype();
    const int64_t column = first_panel * columns_.width;
    const int64_t a_panel_step = groups_ > 1 ? depth_ : 0;
    const bool is_first = &part == &parts_.front();
    const auto largest =
        std::ranges::max_element(sorted, {}, [](const auto& pixels) { return pixels.sources.size(); });
    for (size_t group = 0; group < sorted.size(); ++group) {
      const PixelGroups::Pixels& pixels = sorted[group];
      if (pixels.sources.empty()) continue;
      std::array<Ahead, 2> ahead{coming(source_, pixels.sources, sizeof(float), new_pixels_), {}};
      if (filters.count == columns_.count && parts_.size() == 1) {
        ahead[1] = coming(out_.tensor, pixels.targets, element_size(dtype), 1);
      } else if (&pixels == &*largest) {
        ahead[1] = next_filters;
        // A few pixels stay in the cache, and leave little time to fetch the filters.
        if (pixels.sources.size() <= 48 && next_filters.bytes > 0) ahead[0] = {};
      }
      multiply({.stretches = part.stretches[group],
                .a = elements<float>(source_) + first_panel * a_panel_step,
                .a_rows = pixels.sources,
                .a_panel_step = a_panel_step,
                .b = filters,
                .c = elements<std::byte>(out_.tensor) + column * element_size(dtype),
                .c_rows = pixels.targets.data(),
                .c_dtype = dtype,
                .bias = bias_.defined() && is_first ? elements<float>(bias_) + column : nullptr,
                .accumulate = out_.accumulate || !is_first,
                .ahead = ahead});
    }
  }

  ConvPass pass_;
  PixelGroups pixels_;
  int64_t groups_;
  Words words_;
  Tensor source_;
  Tensor weight_;
  Tensor bias_;
  GradOut out_;
  int64_t pixel_words_;
  /// The words of a source pixel that one channel of the result reads.
  int64_t depth_;
  int64_t channels_;
  PanelColumns columns_;
  int64_t workers_;
  /// How many pixels of the source a pixel of the result reads that its earlier neighbours did not.
  int64_t new_pixels_;
  /// The taps that at least one pixel uses. On a small map the others meet only padding.
  std::vector<int64_t> taps_;
  std::vector<Part> parts_;
};

struct Direct final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass /*pass*/) const override {
    const int64_t widest = std::max(shape.in_channels, shape.out_channels) / shape.groups;
    return supports(Feature::avx2) && (shape.groups == 1 || widest <= most_panel_width());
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
