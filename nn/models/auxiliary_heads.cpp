#include "wick/nn/models/auxiliary_heads.h"

#include <algorithm>

#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"

namespace wick::nn::models::detail {

Tensor AuxiliaryHeads::collect(const Tensor& images, const std::function<Tensor(const Tensor&)>& forward) {
  forget();
  call_ = Call{images.defined() ? images.shape() : Shape(), {}};
  Tensor result;
  try {
    result = forward(images);
  } catch (...) {
    call_.reset();
    throw;
  }
  auto made = std::make_shared<const Outputs>(std::move(call_->outputs));
  call_.reset();
  result_ = TensorImpl::of(result);
  if (made->empty()) return result;
  last_ = made;
  if (result.requires_grad()) {
    result.register_hook([made](const Tensor& /*grad*/) { return Tensor(); });
  } else {
    owner_ = made;
  }
  return result;
}

void AuxiliaryHeads::run(Layer& layers, const Tensor& x) {
  const auto branch = std::ranges::find(branches, &layers, &Branch::layers);
  if (branch == branches.end()) fail("run_auxiliary", "the branch was not passed to add_auxiliary_head");
  if (!call_) return;
  const Shape& images = call_->images;
  if (images[0] < branch->options.min_batch || std::min(images[2], images[3]) < branch->options.min_size)
    return;
  call_->outputs.push_back({layers(x), branch->options.loss_weight});
}

std::vector<AuxiliaryHeads::Output> AuxiliaryHeads::outputs() const {
  if (!last_) return {};
  const std::shared_ptr<const Outputs> alive = last_->lock();
  if (!alive)
    fail("auxiliary_logits", "they went with the result of the model's last call; keep that in a variable");
  return *alive;
}

void AuxiliaryHeads::check_is_last_result(const Tensor& logits) const {
  if (result_ && result_->lock() != TensorImpl::of(logits)) {
    fail("training_loss",
         "the logits are not those of the model's last call, but the auxiliary ones are; take each call's "
         "loss "
         "before the next call");
  }
}

void AuxiliaryHeads::forget() {
  // Threads may share a model in eval mode, so nothing is written unless there is something to forget.
  if (!result_) return;
  result_.reset();
  last_.reset();
  owner_.reset();
}

}  // namespace wick::nn::models::detail
