// Residual networks, from [N, 3, H, W] to whatever the head makes of [N, features].
#pragma once

#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/models/model.h"

namespace wick::nn::models {

namespace detail {
struct ResNetLayout;
}

/// It has 512 features, or 2048 from ResNet-50 up.
class ResNet : public Model {
 public:
  /// For the functions below, which make the ResNets.
  ResNet(const detail::ResNetLayout& layout, const Head& head);

 private:
  Tensor forward_features(const Tensor& x) override;

  bool is_cifar_;
  Conv2d& conv1_;
  BatchNorm2d& bn1_;
  std::vector<Layer*> stages_;
  Layer* pool_ = nullptr;
};

// torchvision's models, with its keys and initialisation. The head's keys start with "fc".
ResNet resnet18(const Head& head = 1000);
ResNet resnet34(const Head& head = 1000);
ResNet resnet50(const Head& head = 1000);
ResNet resnet101(const Head& head = 1000);
ResNet resnet152(const Head& head = 1000);

/// For 32 x 32 images: a 3 x 3 stem, no max-pool and a 4 x 4 average pool. Its keys have "shortcut" and
/// "linear" for torchvision's "downsample" and "fc", and its layers keep their default initialisation.
ResNet cifar_resnet18(const Head& head = 10);

}  // namespace wick::nn::models
