// The optimisers' arithmetic on one element, for every back end. C is the type computed in.
#pragma once

#include <cmath>
#include <cstdint>

#include "wick/tensor/backend.h"

namespace wick::optim::detail {

/// A group's settings, as its kernel reads them from the device. The flags are 0 or 1.
struct Hyperparameters {
  double lr = 0;
  double momentum = 0;  ///< For Adam, the first beta.
  double weight_decay = 0;
  // SGD's.
  double dampening = 0;
  double nesterov = 0;
  // Adam's.
  double beta2 = 0;
  double eps = 0;
  double decoupled_weight_decay = 0;
  // RMSprop's, beside `eps`.
  double alpha = 0;
  double centered = 0;
  double maximize = 0;
  // Muon's, beside `nesterov` and `eps`.
  double ns_a = 0;
  double ns_b = 0;
  double ns_c = 0;
  double ns_steps = 0;
  double match_rms_adamw = 0;
};

/// The float32 value of a bfloat16 parameter. A remainder too large to have come from rounding is ignored,
/// since the program has then overwritten the parameter, or it has overflowed.
WICK_HOST_DEVICE inline float unrounded(float param, float remainder) {
  return std::fabs(remainder) * 128 < std::fabs(param) ? param + remainder : param;
}

template <class C>
class SgdUpdate {
 public:
  /// `steps` counts the updates that the momentum buffer has had.
  WICK_HOST_DEVICE SgdUpdate(const Hyperparameters& settings, int64_t steps)
      : lr_(static_cast<C>(settings.lr)),
        momentum_(static_cast<C>(settings.momentum)),
        weight_decay_(static_cast<C>(settings.weight_decay)),
        // The first gradient enters the buffer whole.
        gradient_share_(static_cast<C>(steps == 0 ? 1 : 1 - settings.dampening)),
        nesterov_(settings.nesterov != 0) {}

  /// The new parameter, without momentum.
  WICK_HOST_DEVICE C operator()(C param, C grad) const { return param - lr_ * decayed(param, grad); }

  /// The same with a momentum buffer, which starts at zero.
  WICK_HOST_DEVICE C operator()(C param, C grad, C& buffer) const {
    grad = decayed(param, grad);
    buffer = momentum_ * buffer + gradient_share_ * grad;
    return param - lr_ * (nesterov_ ? grad + momentum_ * buffer : buffer);
  }

 private:
  /// Without decay, an infinite parameter must not turn into NaN.
  WICK_HOST_DEVICE C decayed(C param, C grad) const {
    return weight_decay_ == 0 ? grad : grad + weight_decay_ * param;
  }

  C lr_;
  C momentum_;
  C weight_decay_;
  C gradient_share_;
  bool nesterov_;
};

template <class C>
class AdamUpdate {
 public:
  /// `steps` counts the updates before this one.
  WICK_HOST_DEVICE AdamUpdate(const Hyperparameters& settings, int64_t steps)
      : coupled_decay_(static_cast<C>(settings.decoupled_weight_decay != 0 ? 0 : settings.weight_decay)),
        shrink_(static_cast<C>(1 - settings.decoupled_weight_decay * settings.lr * settings.weight_decay)),
        mean_rate_(static_cast<C>(1 - settings.momentum)),
        beta2_(static_cast<C>(settings.beta2)),
        square_rate_(static_cast<C>(1 - settings.beta2)),
        eps_(static_cast<C>(settings.eps)),
        step_size_(static_cast<C>(settings.lr / bias_correction(settings.momentum, steps))),
        root_correction_(static_cast<C>(1 / std::sqrt(bias_correction(settings.beta2, steps)))) {}

  /// The new parameter. The running means of the gradient and of its square start at zero.
  WICK_HOST_DEVICE C operator()(C param, C grad, C& mean, C& mean_square) const {
    grad = coupled_decay_ == 0 ? grad : grad + coupled_decay_ * param;
    mean += mean_rate_ * (grad - mean);
    mean_square = beta2_ * mean_square + square_rate_ * grad * grad;
    return shrink_ * param - step_size_ * mean / (std::sqrt(mean_square) * root_correction_ + eps_);
  }

 private:
  WICK_HOST_DEVICE static double bias_correction(double beta, int64_t steps) {
    return 1 - std::pow(beta, static_cast<double>(steps + 1));
  }

  C coupled_decay_;
  C shrink_;
  C mean_rate_;
  C beta2_;
  C square_rate_;
  C eps_;
  C step_size_;
  C root_correction_;
};

template <class C>
class RmspropUpdate {
 public:
  /// It has no correction for its first steps, so it ignores their number.
  WICK_HOST_DEVICE RmspropUpdate(const Hyperparameters& settings, int64_t /*steps*/)
      : lr_(static_cast<C>(settings.lr)),
        sign_(settings.maximize != 0 ? -1 : 1),
        weight_decay_(static_cast<C>(settings.weight_decay)),
        alpha_(static_cast<C>(settings.alpha)),
        square_rate_(static_cast<C>(1 - settings.alpha)),
        mean_rate_(static_cast<C>(settings.centered != 0 ? 1 - settings.alpha : 0)),
        eps_(static_cast<C>(settings.eps)),
        momentum_(static_cast<C>(settings.momentum)) {}

  /// The new parameter. All three moments start at zero, and one that the settings do not ask for must be
  /// given as zero each time.
  WICK_HOST_DEVICE C operator()(C param, C grad, C& mean_square, C& buffer, C& mean) const {
    grad = weight_decay_ == 0 ? sign_ * grad : sign_ * grad + weight_decay_ * param;
    mean_square = alpha_ * mean_square + square_rate_ * grad * grad;
    mean += mean_rate_ * (grad - mean);
    buffer = momentum_ * buffer + grad / (std::sqrt(mean_square - mean * mean) + eps_);
    return param - lr_ * buffer;
  }

 private:
  C lr_;
  C sign_;
  C weight_decay_;
  C alpha_;
  C square_rate_;
  C mean_rate_;
  C eps_;
  C momentum_;
};

/// `average`, moved `weight` of the way to `value`. A weight of 1 copies exactly, and an infinity that does
/// not change, as in a mask, stays.
template <class C>
WICK_HOST_DEVICE C moved_average(C average, C value, C weight) {
  const C moved = average + weight * (value - average);
  return weight == 1 || average == value ? value : moved;
}

}  // namespace wick::optim::detail
