// A dense convolution for inference as products of pixels and packed filters, whole or in parts.
#pragma once

#include <vector>

#include "wick/ops/cpu/packed_conv.h"
#include "wick/ops/cpu/panel_product.h"

namespace wick::cpu {

/// Filters in panels of whole vectors. They have nearly one width, since a narrow one is slow.
struct FilterPanels {
  static constexpr int64_t vector_words = 16;
  static constexpr int64_t widest = 64;

  /// Unless they `are_wide`, each is one vector.
  FilterPanels(int64_t filters, bool are_wide);

  /// The last may reach beyond the filters.
  Span operator[](int64_t panel) const;

  int64_t vectors;
  int64_t count;
};

class DirectProducts {
 public:
  /// A longer sum goes in blocks, so that a block of pixels and two of filters fit the second-level cache.
  static constexpr int64_t most_depth = 512;
  static constexpr int64_t most_pixels = 204;

  /// `filters` are packed by PackedConv::direct().
  DirectProducts(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                 const FoldedEpilogue& epilogue);

  /// Whether run() can take gates.
  static bool takes_gates(const ConvShape& shape);
  /// `gates` is null, or a factor for each image and channel of `x`.
  void run(const float* gates = nullptr) const;

  /// Writes one wide panel's columns of some pixels to `to`, which holds just those. The sum must be one
  /// block, with no residual. `scratch` has room for `most_pixels` of them.
  void write_part(Span columns, Span pixels, float* to, float* scratch, Ahead ahead) const;
  Ahead filters_of(Span columns) const;

 private:
  /// A part of the sum.
  struct Block {
    Span lines;
    std::vector<Stretch> stretches;
  };

  void compute(Span panels, Span pixels, bool has_filters, const float* gates = nullptr) const;
  void finish(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel, Span columns) const;
  int64_t last_tap() const;
  void find_pixels(int64_t first, std::span<int64_t> offsets) const;

  ConvShape shape_;
  Tensor images_;
  float* filters_;
  FoldedEpilogue epilogue_;
  bool in_registers_;
  const float* source_;
  int64_t height_ = images_.size(2);
  int64_t width_ = images_.size(3);
  int64_t pixels_ = shape_.batch * shape_.rows.out * shape_.columns.out;
  int64_t depth_ = shape_.rows.kernel * shape_.columns.kernel * shape_.in_channels;
  FilterPanels panels_;
  std::vector<Block> blocks_;
};

}  // namespace wick::cpu
