#include "wick/nn/models/untrained_head.h"

#include <algorithm>
#include <iostream>

#include "wick/nn/dry_run.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/leaves.h"

namespace wick::nn::models::detail {

/// It lives as long as an output's graph. If no backward pass came by then, the output was a prediction.
class UntrainedHead::PendingNotice {
 public:
  explicit PendingNotice(std::shared_ptr<UntrainedHead> head) : head_(std::move(head)) {}
  ~PendingNotice() {
    if (head_ && head_->is_unchanged() && std::uncaught_exceptions() == 0) head_->notify();
  }
  void cancel() { head_.reset(); }

 private:
  std::shared_ptr<UntrainedHead> head_;
};

UntrainedHead::UntrainedHead(const Module& head, std::string reason)
    : parameters_(head.parameters()), changes_at_first_(changes()), reason_(std::move(reason)) {}

uint64_t UntrainedHead::changes() const {
  uint64_t sum = 0;
  for (const Tensor& parameter : parameters_) sum += impl(parameter).storage->version;
  return sum;
}

bool UntrainedHead::is_unchanged() const { return !parameters_.empty() && changes() == changes_at_first_; }

void UntrainedHead::check_output(const Tensor& output, bool is_training) {
  if (has_notified_ || !is_unchanged() || (is_dry_run() && !is_export())) return;
  if (output.requires_grad()) {
    output.register_hook([pending = std::make_shared<PendingNotice>(shared_from_this())](const Tensor&) {
      pending->cancel();
      return Tensor();
    });
    return;
  }
  // A model that is set up for training may be tried once before its first step, as a Run does.
  if (!is_training || std::ranges::none_of(parameters_, is_optimised)) notify();
}

void UntrainedHead::notify() {
  if (has_notified_.exchange(true)) return;
  std::cerr << "notice: the model's head is random, so its predictions mean nothing until it is trained: "
            << reason_ << '\n';
}

}  // namespace wick::nn::models::detail
