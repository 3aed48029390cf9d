#include "wick/train/metrics/grad_cam.h"

#include "wick/autograd/grad.h"
#include "wick/ops/autocast.h"
#include "wick/ops/binary.h"
#include "wick/ops/unary.h"
#include "wick/tensor/grad_mode.h"
#include "wick/train/metrics/in_eval_mode.h"

namespace wick::training {
namespace {

/// Watches one forward pass, and keeps each layer's output that has a value for each place of a grid.
class FeatureMaps {
 public:
  FeatureMaps(nn::Module& model, const Tensor& image)
      : proportions_(static_cast<double>(image.size(1)) / static_cast<double>(image.size(2))) {
    for (const nn::NamedModule& named : model.named_modules()) {
      if (auto* const layer = dynamic_cast<nn::Layer*>(&named.module)) {
        hooks_.push_back(layer->register_forward_hook([this](const Tensor& /*input*/, const Tensor& output) {
          if (output.defined() && output.requires_grad()) consider(output);
          return Tensor();
        }));
      }
    }
  }
  ~FeatureMaps() {
    for (const HookHandle& hook : hooks_) hook.remove();
  }
  FeatureMaps(const FeatureMaps&) = delete;
  FeatureMaps& operator=(const FeatureMaps&) = delete;

  const std::vector<Tensor>& outputs() const { return outputs_; }

  /// `values`, which have the shape of that output, as [C, h, w].
  Tensor on_grid(size_t output, const Tensor& values) const {
    if (values.dim() == 4) return values[0];
    const Shape& grid = grids_[output];
    return values[0].slice(0, values.size(1) - grid[1] * grid[2]).transpose(0, 1).reshape(grid);
  }

 private:
  void consider(const Tensor& output) {
    if (is_feature_map(output)) {
      grids_.push_back({output.size(1), output.size(2), output.size(3)});
    } else if (is_tokens(output)) {
      grids_.push_back(grids_.back());
    } else {
      return;
    }
    outputs_.push_back(output);
  }

  /// The proportions tell [1, C, h, w] from tokens [1, h, w, C].
  bool is_feature_map(const Tensor& output) const {
    if (output.dim() != 4 || output.size(0) != 1 || output.size(2) < 2 || output.size(3) < 2) return false;
    const double stretch =
        static_cast<double>(output.size(2)) / static_cast<double>(output.size(3)) / proportions_;
    return stretch > 0.5 && stretch < 2;
  }

  /// Whether it has a token for each place of the last feature map, after a few of other kinds.
  bool is_tokens(const Tensor& output) const {
    constexpr int64_t most_other_tokens = 8;
    if (grids_.empty() || output.dim() != 3 || output.size(0) != 1) return false;
    const Shape& grid = grids_.back();
    const int64_t others = output.size(1) - grid[1] * grid[2];
    return output.size(2) == grid[0] && others >= 0 && others <= most_other_tokens;
  }

  double proportions_;
  std::vector<HookHandle> hooks_;
  std::vector<Tensor> outputs_;
  /// [C, h, w] of each output.
  std::vector<Shape> grids_;
};

}  // namespace

Tensor grad_cam(nn::Layer& model, const Tensor& image, const std::function<Tensor(const Tensor&)>& pick) {
  const InEvalMode eval_mode(model);
  const EnableGrad with_gradients;
  const Autocast full_precision(false);
  FeatureMaps maps(model, image);
  // Through the image, the feature maps of a frozen model have gradients too.
  const Tensor score = pick(model(image.detach().unsqueeze(0).requires_grad_(is_floating(image.dtype()))));
  if (maps.outputs().empty() || !score.requires_grad()) return {};
  const std::vector<Tensor> gradients = autograd::grad(score, maps.outputs(), {.allow_unused = true});

  const NoGrad no_grad;
  for (size_t i = gradients.size(); i-- > 0;) {
    if (!gradients[i].defined()) continue;
    const Tensor weights = maps.on_grid(i, gradients[i]).mean({1, 2}, {.keepdim = true});
    if (abs(weights).max().item() == 0) continue;
    const Tensor map = clamp((weights * maps.on_grid(i, maps.outputs()[i])).sum(0), 0);
    const double peak = map.max().item();
    return peak > 0 ? map / peak : Tensor();
  }
  return {};
}

}  // namespace wick::training
