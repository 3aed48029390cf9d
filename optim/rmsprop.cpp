#include "wick/optim/rmsprop.h"

#include "wick/optim/check.h"
#include "wick/optim/method.h"

namespace wick::optim {
namespace {

using namespace detail;

void check_rmsprop(std::string_view op, const Hyperparameters& settings) {
  check_not_negative(op, "lr", settings.lr);
  check_fraction(op, "alpha", settings.alpha);
  check_not_negative(op, "eps", settings.eps);
  check_not_negative(op, "weight_decay", settings.weight_decay);
  check_not_negative(op, "momentum", settings.momentum);
}

constexpr std::array rmsprop_settings{
    Setting{"lr", &Hyperparameters::lr},
    Setting{"alpha", &Hyperparameters::alpha},
    Setting{"eps", &Hyperparameters::eps},
    Setting{"weight_decay", &Hyperparameters::weight_decay},
    Setting{"momentum", &Hyperparameters::momentum},
    Setting{"centered", &Hyperparameters::centered},
    Setting{"maximize", &Hyperparameters::maximize},
};
constexpr std::array rmsprop_moments{Moment{"square_avg"},
                                     Moment{"momentum_buffer", &Hyperparameters::momentum},
                                     Moment{"grad_avg", &Hyperparameters::centered}};
constexpr Method rmsprop{"RMSprop", &OptimKernels::rmsprop, rmsprop_settings, rmsprop_moments, check_rmsprop};

Hyperparameters hyperparameters_of(const RMSpropOptions& options) {
  return {.lr = options.lr,
          .momentum = options.momentum,
          .weight_decay = options.weight_decay,
          .eps = options.eps,
          .alpha = options.alpha,
          .centered = options.centered ? 1.0 : 0.0,
          .maximize = options.maximize ? 1.0 : 0.0};
}

}  // namespace

RMSprop::RMSprop(const std::vector<Tensor>& params, const RMSpropOptions& options)
    : RMSprop(std::vector{ParamGroup{.params = params}}, options) {}
RMSprop::RMSprop(const std::vector<ParamGroup>& groups, const RMSpropOptions& options)
    : FusedOptimizer(rmsprop, hyperparameters_of(options), groups) {}

}  // namespace wick::optim
