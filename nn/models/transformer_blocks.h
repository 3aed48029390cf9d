// What ViT, DINOv2, Swin, MaxViT and ConvNeXt share: layers and functions on tokens, whose features come
// last.
#pragma once

#include <string_view>

#include "wick/nn/activation.h"
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/normalization.h"

namespace wick::nn::models {

/// An MLP has this many hidden features for each of its input's.
inline constexpr int64_t mlp_ratio = 4;
/// Of the initial weights. Their sources cut the distribution off at 2, which no draw comes near.
inline constexpr double initial_deviation = 0.02;

/// Draws the weights of the convolutions and linear layers in the tree with it, and zeroes their biases.
void initialise_normally(Module& tree);

/// Says that `model` cannot take these images, and which `sides` it can.
[[noreturn]] void refuse_size(const Module& model, const Tensor& images, std::string_view sides);
/// For a model whose position embedding binds it to one size.
void check_made_for(const Module& model, const Tensor& images, int64_t image_size, int64_t patch);

/// A view. A channels-last image and its tokens [N, H, W, C] lie alike in memory.
class Permute : public Layer {
 public:
  static Permute to_tokens() { return Permute({0, 2, 3, 1}); }
  static Permute to_image() { return Permute({0, 3, 1, 2}); }
  Tensor forward(const Tensor& x) override { return x.permute(dims_); }

 private:
  explicit Permute(const Shape& dims) : dims_(dims) {}

  Shape dims_;
};

/// Two linear layers with a GELU between them. Dropout of 0 is left out, but the keys count it.
class Mlp : public FusingLayer {
 public:
  explicit Mlp(int64_t width, bool starts_with_norm = false);

 private:
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;

  LayerNorm* norm_;
  Linear& expand_;
  GELU& gelu_;
  Linear& contract_;
};

/// The chance that a block is dropped, which grows evenly from 0 for the first to `last`.
double drop_chance(double last, int64_t block, int64_t blocks);
/// shortcut + depth(branch(x)). Where nothing can be dropped, the branch's last kernel does the sum.
Tensor add_branch(const Tensor& shortcut, StochasticDepth& depth, FusingLayer& branch, const Tensor& x);

/// The class token [1, 1, C] and then the pixels of `patches` [N, C, H, W], as [N, 1 + H W, C].
Tensor with_class_token(const Tensor& class_token, const Tensor& patches);

/// Views of [..., L, 3 heads E] as the query, the key and the value, each [..., heads, L, E].
std::vector<Tensor> split_heads(const Tensor& packed, int64_t heads);
/// [..., heads, L, E] to [..., L, heads E].
Tensor merge_heads(const Tensor& x);

/// A cut of tokens [N, rows side, columns side, C] into groups [N, rows columns, side side, C].
struct Windows {
  int64_t rows;
  int64_t columns;
  int64_t side;
  /// A group's tokens are spread evenly over the whole map, and are not neighbours.
  bool is_grid = false;

  Tensor split(const Tensor& tokens) const;
  Tensor join(const Tensor& groups) const;
};

/// The offsets that one token of a window can have from another.
constexpr int64_t relative_positions(int64_t side) { return (2 * side - 1) * (2 * side - 1); }
/// Which of them each pair of its L tokens has: int64 [L, L].
Tensor relative_position_index(int64_t side);
/// What `table` [offsets, heads] adds to the scores of a window: [heads, L, L].
Tensor relative_position_bias(const Tensor& table, const Tensor& index, int64_t side);

}  // namespace wick::nn::models
