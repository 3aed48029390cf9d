#include "wick/optim/adam.h"

#include "wick/optim/check.h"
#include "wick/optim/method.h"

namespace wick::optim {
namespace {

using namespace detail;

template <bool is_decoupled>
void check_adam(std::string_view op, const Hyperparameters& settings) {
  check_not_negative(op, "lr", settings.lr);
  check_not_negative(op, "eps", settings.eps);
  check_not_negative(op, "weight_decay", settings.weight_decay);
  if (!(settings.momentum >= 0 && settings.momentum < 1 && settings.beta2 >= 0 && settings.beta2 < 1)) {
    fail(op, "betas are {} and {}, but must be in [0, 1)", settings.momentum, settings.beta2);
  }
  if (settings.decoupled_weight_decay != (is_decoupled ? 1 : 0)) {
    fail(op, "the settings are not those of {}: Adam and AdamW decay weights differently",
         is_decoupled ? "AdamW" : "Adam");
  }
}

constexpr std::array adam_settings{
    Setting{"lr", &Hyperparameters::lr},
    Setting{"betas.0", &Hyperparameters::momentum},
    Setting{"betas.1", &Hyperparameters::beta2},
    Setting{"eps", &Hyperparameters::eps},
    Setting{"weight_decay", &Hyperparameters::weight_decay},
    Setting{"decoupled_weight_decay", &Hyperparameters::decoupled_weight_decay},
};
constexpr std::array adam_moments{Moment{"exp_avg"}, Moment{"exp_avg_sq"}};

constexpr Method adam{"Adam", &OptimKernels::adam, adam_settings, adam_moments, check_adam<false>};
constexpr Method adamw{"AdamW", &OptimKernels::adam, adam_settings, adam_moments, check_adam<true>};

template <class Options>
Hyperparameters hyperparameters_of(const Options& options) {
  return {.lr = options.lr,
          .momentum = options.betas[0],
          .weight_decay = options.weight_decay,
          .beta2 = options.betas[1],
          .eps = options.eps,
          .decoupled_weight_decay = std::same_as<Options, AdamWOptions> ? 1 : 0};
}

}  // namespace

Adam::Adam(const std::vector<Tensor>& params, const AdamOptions& options)
    : Adam(std::vector{ParamGroup{.params = params}}, options) {}
Adam::Adam(const std::vector<ParamGroup>& groups, const AdamOptions& options)
    : FusedOptimizer(adam, hyperparameters_of(options), groups) {}

AdamW::AdamW(const std::vector<Tensor>& params, const AdamWOptions& options)
    : AdamW(std::vector{ParamGroup{.params = params}}, options) {}
AdamW::AdamW(const std::vector<ParamGroup>& groups, const AdamWOptions& options)
    : FusedOptimizer(adamw, hyperparameters_of(options), groups) {}

}  // namespace wick::optim
