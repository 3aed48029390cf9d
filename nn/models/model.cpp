#include "wick/nn/models/model.h"

#include "wick/fetch/hub.h"
#include "wick/nn/class_names.h"
#include "wick/nn/layer_call.h"
#include "wick/nn/models/untrained_head.h"
#include "wick/nn/repr.h"
#include "wick/nn/unwrapped.h"
#include "wick/tensor/check.h"

namespace wick::nn::models {

void Model::set_head(Layer& head, int64_t num_features) {
  head_ = &head;
  num_features_ = num_features;
}

Tensor Model::forward(const Tensor& x) {
  Tensor y = head()(features(x));
  if (untrained_head_) untrained_head_->check_output(y, is_training());
  return y;
}

Tensor Model::features(const Tensor& x) {
  const LayerCall call(*this);
  if (!x.defined() || x.dim() != 4 || x.size(1) != 3)
    fail(repr::type_name(*this), "input is {}, but must be [N, 3, H, W]",
         x.defined() ? to_string(x.shape()) : "undefined");
  return forward_features(x);
}

void Model::freeze_backbone() {
  requires_grad_(false);
  head().requires_grad_();
}

bool Model::load_pretrained(const std::filesystem::path& source, const LoadFileOptions& options) {
  const std::string prefix = head().path().substr(path().empty() ? 0 : path().size() + 1) + ".";
  const std::filesystem::path file = io::local_file("load", source);
  StateDict backbone;
  StateDict given_head;
  for (const auto& [key, tensor] : load(file, options)) {
    if (const std::string bare = unwrapped(key); bare.starts_with(prefix)) {
      given_head.set(bare.substr(prefix.size()), tensor);
    } else {
      backbone.set(key, tensor);
    }
  }

  const std::vector<std::string> given_names = stored_class_names(file);

  // With the head's own weights in their places, a strict load judges the backbone alone.
  for (const auto& [key, tensor] : head().state_dict()) backbone.set(prefix + key, tensor.clone());
  try {
    load_state_dict(backbone);
  } catch (const Error& error) {
    fail("load_pretrained", "{} is not for this {}; {}", source.string(), repr::type_name(*this),
         error.what());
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

bool Model::has_untrained_head() const { return untrained_head_ && untrained_head_->is_unchanged(); }

}  // namespace wick::nn::models
