// A Vision Transformer written from layers. It learns which of an image's two bright patches lies higher.
#include <wick/wick.h>

#include <iostream>

using namespace wick;

namespace {

constexpr int64_t patch = 4;
constexpr int64_t grid = 4;
constexpr int64_t side = grid * patch;
constexpr int64_t width = 32;

/// On tokens [N, L, width]. Attention mixes the tokens, and then an MLP works on each alone.
struct Block : nn::Layer {
  nn::LayerNorm& norm1 = add("norm1", nn::LayerNorm(width));
  nn::MultiheadAttention& attention =
      add("attention", nn::MultiheadAttention(width, 4, {.batch_first = true}));
  nn::LayerNorm& norm2 = add("norm2", nn::LayerNorm(width));
  nn::Sequential& mlp =
      add("mlp", nn::Sequential{nn::Linear(width, 2 * width), nn::GELU(), nn::Linear(2 * width, width)});

  Tensor forward(const Tensor& x) override {
    const Tensor y = x + attention(norm1(x));
    return y + mlp(norm2(y));
  }
};

struct ViT : nn::Layer {
  nn::Conv2d& embed = add("embed", nn::Conv2d(1, width, patch, {.stride = patch}));
  Tensor class_token = add_parameter("class_token", zeros({1, 1, width}));
  Tensor positions = add_parameter("positions", 0.5 * randn({1, 1 + grid* grid, width}));
  nn::Sequential& blocks = add("blocks", nn::Sequential{Block(), Block(), nn::LayerNorm(width)});
  nn::Linear& head = add("head", nn::Linear(width, 2));

  Tensor forward(const Tensor& images) override {
    const Tensor patches = flatten(embed(images), 2).transpose(1, 2);
    const Tensor tokens = cat({class_token.expand({images.size(0), -1, -1}), patches}, 1);
    return head(blocks(tokens + positions).select(1, 0));
  }
};

/// Noise, with a bright patch in each half. The label is 1 if the left one is the higher.
data::TensorDataset make_images(int64_t count) {
  const Shape each{count, 1, 1, 1};
  const Tensor cell = floor(arange(side) / patch);
  const auto spot = [&](const Tensor& row, int64_t first_column) {
    return (cell.unsqueeze(1) == row) & (cell == randint(first_column, first_column + grid / 2, each));
  };
  const Tensor left = randint(0, grid, each);
  const Tensor other = left + randint(1, grid, each);
  const Tensor right = where(other < grid, other, other - grid);
  const Tensor spots = spot(left, 0) | spot(right, grid / 2);
  return data::TensorDataset(
      {spots + 0.1 * randn({count, 1, side, side}), flatten(left < right).to(DType::int64)});
}

}  // namespace

int main() {
  ViT vit;
  optim::AdamW adamw(vit.parameters());
  data::Loader batches(make_images(9600), {.batch_size = 32});
  optim::OneCycleLR schedule(adamw, 0.005, batches.size());
  for (auto [x, y] : batches) {
    adamw.zero_grad();
    cross_entropy(vit(x), y).backward();
    adamw.step();
    schedule.step();
  }

  vit.eval();
  const NoGrad no_grad;
  for (auto [x, y] : data::Loader(make_images(200), {.batch_size = 200}))
    std::cout << "right answers: " << (vit(x).argmax(1) == y).sum().item() << " of 200\n";
}
