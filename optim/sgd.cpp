#include "wick/optim/sgd.h"

#include "wick/optim/check.h"
#include "wick/optim/method.h"

namespace wick::optim {
namespace {

using namespace detail;

void check_sgd(std::string_view op, const Hyperparameters& settings) {
  check_not_negative(op, "lr", settings.lr);
  check_not_negative(op, "momentum", settings.momentum);
  check_not_negative(op, "weight_decay", settings.weight_decay);
  check_fraction(op, "dampening", settings.dampening);
  if (settings.nesterov != 0 && (settings.momentum == 0 || settings.dampening != 0)) {
    fail(op, "momentum is {} and dampening is {}, but nesterov needs some momentum and no dampening",
         settings.momentum, settings.dampening);
  }
}

constexpr std::array sgd_settings{
    Setting{"lr", &Hyperparameters::lr},
    Setting{"momentum", &Hyperparameters::momentum},
    Setting{"dampening", &Hyperparameters::dampening},
    Setting{"weight_decay", &Hyperparameters::weight_decay},
    Setting{"nesterov", &Hyperparameters::nesterov},
};
constexpr std::array sgd_moments{Moment{"momentum_buffer", &Hyperparameters::momentum}};
constexpr Method sgd{"SGD", &OptimKernels::sgd, sgd_settings, sgd_moments, check_sgd};

Hyperparameters hyperparameters_of(const SGDOptions& options) {
  return {.lr = options.lr,
          .momentum = options.momentum,
          .weight_decay = options.weight_decay,
          .dampening = options.dampening,
          .nesterov = options.nesterov ? 1.0 : 0.0};
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& params, const SGDOptions& options)
    : SGD(std::vector{ParamGroup{.params = params}}, options) {}
SGD::SGD(const std::vector<ParamGroup>& groups, const SGDOptions& options)
    : FusedOptimizer(sgd, hyperparameters_of(options), groups) {}

}  // namespace wick::optim
