#include "wick/nn/models/transformer_blocks.h"

#include "wick/nn/init.h"
#include "wick/nn/models/shortcut.h"
#include "wick/nn/repr.h"
#include "wick/nn/rounded_norm.h"
#include "wick/ops/binary.h"
#include "wick/ops/index.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {

void initialise_normally(Module& tree) {
  for (const NamedModule& named : tree.named_modules()) {
    if (const auto* const layer = dynamic_cast<const nn::detail::Weighted*>(&named.module)) {
      init::normal_(layer->weight(), 0, initial_deviation);
      if (layer->bias().defined()) init::zeros_(layer->bias());
    }
  }
}

void refuse_size(const Module& model, const Tensor& images, std::string_view sides) {
  fail(repr::type_name(model), "it cannot take images of {} x {}; the sides that fit are {}", images.size(2),
       images.size(3), sides);
}

void check_made_for(const Module& model, const Tensor& images, int64_t image_size, int64_t patch) {
  if (images.size(2) == image_size && images.size(3) == image_size) return;
  fail(repr::type_name(model),
       "it was made for images of {0} x {0}, but got {1} x {2}; create's image_size may be any multiple of "
       "{3}",
       image_size, images.size(2), images.size(3), patch);
}

Mlp::Mlp(int64_t width, bool starts_with_norm)
    : FusingLayer(typeid(Mlp)),
      norm_(starts_with_norm ? &add("0", LayerNorm(width)) : nullptr),
      expand_(add(starts_with_norm ? "1" : "0", Linear(width, mlp_ratio * width))),
      gelu_(add(starts_with_norm ? "2" : "1", GELU())),
      contract_(add("3", Linear(mlp_ratio * width, width))) {}

Tensor Mlp::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  const Tensor y = norm_ != nullptr ? normalized_for(expand_, *norm_, x) : x;
  return contract_(gelu_.has_forward_hooks() ? gelu_(expand_(y)) : expand_(y, Activation::gelu), residual,
                   activation);
}

double drop_chance(double last, int64_t block, int64_t blocks) {
  return last * static_cast<double>(block) / static_cast<double>(blocks - 1);
}

Tensor add_branch(const Tensor& shortcut, StochasticDepth& depth, FusingLayer& branch, const Tensor& x) {
  const bool is_idle = (!depth.is_training() || depth.p() == 0) && !depth.has_forward_hooks();
  return is_idle ? branch(x, shortcut) : add_to_shortcut(shortcut, depth, branch(x));
}

Tensor with_class_token(const Tensor& class_token, const Tensor& patches) {
  return cat({class_token.expand({patches.size(0), -1, -1}), flatten(patches.permute({0, 2, 3, 1}), 1, 2)},
             1);
}

std::vector<Tensor> split_heads(const Tensor& packed, int64_t heads) {
  Shape shape = packed.shape();
  shape[-1] = 3;
  shape.push_back(heads);
  shape.push_back(packed.size(-1) / (3 * heads));
  return packed.reshape(shape).transpose(-4, -2).unbind(-3);
}

Tensor merge_heads(const Tensor& x) { return flatten(x.transpose(-3, -2), -2); }

Tensor Windows::split(const Tensor& tokens) const {
  const int64_t batch = tokens.size(0);
  const int64_t width = tokens.size(3);
  const Tensor groups =
      is_grid ? tokens.reshape({batch, side, rows, side, columns, width}).permute({0, 2, 4, 1, 3, 5})
              : tokens.reshape({batch, rows, side, columns, side, width}).transpose(2, 3);
  return groups.reshape({batch, rows * columns, side * side, width});
}

Tensor Windows::join(const Tensor& groups) const {
  const int64_t batch = groups.size(0);
  const int64_t width = groups.size(3);
  const Tensor tokens = groups.reshape({batch, rows, columns, side, side, width});
  return (is_grid ? tokens.permute({0, 3, 1, 4, 2, 5}) : tokens.transpose(2, 3))
      .reshape({batch, rows * side, columns * side, width});
}

Tensor relative_position_index(int64_t side) {
  const int64_t tokens = side * side;
  Tensor index = empty({tokens, tokens}, {.dtype = DType::int64});
  auto* next = index.data<int64_t>();
  for (int64_t query = 0; query < tokens; ++query) {
    for (int64_t key = 0; key < tokens; ++key)
      *next++ =
          (query / side - key / side + side - 1) * (2 * side - 1) + query % side - key % side + side - 1;
  }
  return index;
}

Tensor relative_position_bias(const Tensor& table, const Tensor& index, int64_t side) {
  const int64_t tokens = side * side;
  return index_select(table.transpose(0, 1).contiguous(), 1, flatten(index)).reshape({-1, tokens, tokens});
}

}  // namespace wick::nn::models
