#include "wick/nn/models/resnet.h"

#include <array>

#include "wick/nn/class_names.h"
#include "wick/nn/init.h"
#include "wick/nn/models/untrained_head.h"
#include "wick/nn/sequential.h"
#include "wick/nn/unwrapped.h"
#include "wick/ops/pool.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/hub.h"

namespace wick::nn::models {

struct detail::ResNetLayout {
  std::array<int, 4> blocks;
  bool is_bottleneck = false;
  bool is_cifar = false;
};

namespace {

constexpr int64_t stem_channels = 64;
constexpr int64_t bottleneck_expansion = 4;

/// A convolution that keeps the size but for its stride. The batch norm after it makes a bias pointless.
Conv2d conv(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1) {
  return {in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

/// Pairs of convolution and batch norm, with the input added before the last ReLU.
class ResidualBlock : public Layer {
 public:
  Tensor forward(const Tensor& x) override {
    Tensor y = x;
    for (size_t i = 0; i + 1 < convs_.size(); ++i) y = (*norms_[i])((*convs_[i])(y), Activation::relu);
    y = (*convs_.back())(y);
    return (*norms_.back())(y, projection_ != nullptr ? (*projection_)(x) : x, Activation::relu);
  }

 protected:
  void add_pair(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1) {
    const std::string number = std::to_string(convs_.size() + 1);
    convs_.push_back(&add("conv" + number, conv(in, out, kernel, stride)));
    norms_.push_back(&add("bn" + number, BatchNorm2d(out)));
  }

  /// Brings the input to the output's shape, where that differs.
  void add_projection(const std::string& name, int64_t in, int64_t out, int64_t stride) {
    if (stride == 1 && in == out) return;
    projection_ = &add(name, Sequential{conv(in, out, 1, stride), BatchNorm2d(out)});
  }

 private:
  std::vector<Conv2d*> convs_;
  std::vector<BatchNorm2d*> norms_;
  Layer* projection_ = nullptr;
};

struct BasicBlock : ResidualBlock {
  BasicBlock(int64_t in, int64_t out, int64_t stride, const std::string& projection_name) {
    add_pair(in, out, 3, stride);
    add_pair(out, out, 3);
    add_projection(projection_name, in, out, stride);
  }
};

/// With the stride on the 3 x 3 convolution, as in torchvision.
struct Bottleneck : ResidualBlock {
  Bottleneck(int64_t in, int64_t out, int64_t stride) {
    const int64_t width = out / bottleneck_expansion;
    add_pair(in, width, 1);
    add_pair(width, width, 3, stride);
    add_pair(width, out, 1);
    add_projection("downsample", in, out, stride);
  }
};

std::string head_name(bool is_cifar) { return is_cifar ? "linear" : "fc"; }

void initialise_like_torchvision(Module& model) {
  for (const NamedModule& named : model.named_modules()) {
    if (const auto* layer = dynamic_cast<const Conv2d*>(&named.module)) {
      init::kaiming_normal_(layer->weight(),
                            {.mode = init::FanMode::fan_out, .nonlinearity = init::Nonlinearity::relu});
    }
  }
}

}  // namespace

ResNet::ResNet(const detail::ResNetLayout& layout, const Head& head)
    : is_cifar_(layout.is_cifar),
      conv1_(add("conv1", is_cifar_ ? conv(3, stem_channels, 3) : conv(3, stem_channels, 7, 2))),
      bn1_(add("bn1", BatchNorm2d(stem_channels))) {
  int64_t in = stem_channels;
  int64_t out = stem_channels * (layout.is_bottleneck ? bottleneck_expansion : 1);
  for (const int blocks : layout.blocks) {
    Sequential stage;
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 && !stages_.empty() ? 2 : 1;
      if (layout.is_bottleneck) {
        stage.append(Bottleneck(in, out, stride));
      } else {
        stage.append(BasicBlock(in, out, stride, is_cifar_ ? "shortcut" : "downsample"));
      }
      in = out;
    }
    stages_.push_back(&add("layer" + std::to_string(stages_.size() + 1), std::move(stage)));
    out *= 2;
  }
  // Before the head is added, which keeps the initialisation that its maker gave it.
  if (!is_cifar_) initialise_like_torchvision(*this);
  head_ = &add(head_name(is_cifar_), head(in));
}

Tensor ResNet::forward(const Tensor& x) {
  Tensor y = head()(features(x));
  if (untrained_head_) untrained_head_->check_output(y, is_training());
  return y;
}

Tensor ResNet::features(const Tensor& x) {
  check_defined("ResNet", {"input", x});
  if (x.dim() != 4 || x.size(1) != 3) fail("ResNet", "input is {}, but must be [N, 3, H, W]", x.shape());
  Tensor y = conv1_(x);
  y = is_cifar_ ? bn1_(y, Activation::relu)
                : max_pool2d(bn1_(y), 3, {.stride = 2, .padding = 1}, Activation::relu);
  for (Layer* stage : stages_) y = (*stage)(y);
  return flatten(is_cifar_ ? avg_pool2d(y, 4) : adaptive_avg_pool2d(y, 1), 1);
}

bool ResNet::load_pretrained(const std::filesystem::path& source, const LoadFileOptions& options) {
  const std::string prefix = head_name(is_cifar_) + ".";
  const std::filesystem::path file = io::local_file("load", source);
  StateDict trunk;
  StateDict given_head;
  for (const auto& [key, tensor] : load(file, options)) {
    if (const std::string bare = unwrapped(key); bare.starts_with(prefix)) {
      given_head.set(bare.substr(prefix.size()), tensor);
    } else {
      trunk.set(key, tensor);
    }
  }

  const std::vector<std::string> given_names = stored_class_names(file);

  // With the head's own weights in their places, a strict load judges the trunk alone.
  for (const auto& [key, tensor] : head().state_dict()) trunk.set(prefix + key, tensor.clone());
  try {
    load_state_dict(trunk);
  } catch (const Error& error) {
    fail("load_pretrained", "{} is not for this ResNet; {}", source.string(), error.what());
  }
  const auto pass_over_head = [&](std::string_view reason) {
    untrained_head_ =
        std::make_shared<detail::UntrainedHead>(head(), fmt::format("the pretrained head {}", reason));
    return false;
  };
  if (!class_names().empty() && given_names != class_names()) return pass_over_head("is not for its classes");
  try {
    head().load_state_dict(given_head);
  } catch (const Error&) {
    return pass_over_head("has other layers, or another number of classes");
  }
  return true;
}

bool ResNet::has_untrained_head() const { return untrained_head_ && untrained_head_->is_unchanged(); }

ResNet resnet18(const Head& head) { return {{.blocks = {2, 2, 2, 2}}, head}; }
ResNet resnet34(const Head& head) { return {{.blocks = {3, 4, 6, 3}}, head}; }
ResNet resnet50(const Head& head) { return {{.blocks = {3, 4, 6, 3}, .is_bottleneck = true}, head}; }
ResNet resnet101(const Head& head) { return {{.blocks = {3, 4, 23, 3}, .is_bottleneck = true}, head}; }
ResNet resnet152(const Head& head) { return {{.blocks = {3, 8, 36, 3}, .is_bottleneck = true}, head}; }
ResNet cifar_resnet18(const Head& head) { return {{.blocks = {2, 2, 2, 2}, .is_cifar = true}, head}; }

}  // namespace wick::nn::models
