#include "wick/optim/muon.h"

#include <algorithm>

#include "wick/ops/binary.h"
#include "wick/ops/matmul.h"
#include "wick/ops/unary.h"
#include "wick/optim/check.h"
#include "wick/optim/method.h"

namespace wick::optim {
namespace {

using namespace detail;

void check_muon(std::string_view op, const Hyperparameters& settings) {
  check_not_negative(op, "lr", settings.lr);
  check_not_negative(op, "weight_decay", settings.weight_decay);
  check_fraction(op, "momentum", settings.momentum);
  check_not_negative(op, "eps", settings.eps);
  if (!(settings.ns_steps >= 0 && settings.ns_steps < 100))
    fail(op, "ns_steps is {}, but must be from 0 to 99", settings.ns_steps);
  if (!std::isfinite(settings.ns_a + settings.ns_b + settings.ns_c))
    fail(op, "ns_coefficients are {}, {} and {}, but must be finite", settings.ns_a, settings.ns_b,
         settings.ns_c);
}

/// A matrix with the singular vectors of the wide `matrix`, and with singular values near 1.
Tensor newton_schulz(const Tensor& matrix, const Hyperparameters& settings) {
  // The iteration converges only from singular values of at most 1.
  const Tensor norm = clamp(sqrt((matrix * matrix).sum()), settings.eps, {});
  Tensor x = (matrix / norm).to(matrix.dtype() == DType::float64 ? DType::float64 : DType::bfloat16);
  // The polynomial is taken in H = X X^T - I. Its terms in X X^T nearly cancel, which magnifies their
  // rounding.
  const double constant = settings.ns_a + settings.ns_b + settings.ns_c;
  const double slope = settings.ns_b + 2 * settings.ns_c;
  for (int step = 0; step < settings.ns_steps; ++step) {
    const Tensor h = matmul(x, x.transpose(0, 1)).contiguous();
    h.reshape({-1}).slice(0, 0, h.numel(), h.size(0) + 1).sub_(1);
    x = matmul(matmul(h, h).mul_(settings.ns_c).add_(h, slope), x).add_(x, constant);
  }
  return x;
}

/// Leaves a slot for plain SGD, whose gradient is Muon's direction. Muon's weight decay is then SGD's.
void orthogonalise(Slot& slot, const Hyperparameters& settings) {
  const Tensor buffer = slot.state.moments[0];
  slot.state.step.add_(1);
  slot.state = {.remainder = slot.state.remainder};
  if (buffer.numel() == 0) return;

  buffer.mul_(settings.momentum).add_(slot.grad, 1 - settings.momentum);
  const Tensor update =
      settings.nesterov != 0 ? (buffer * settings.momentum).add_(slot.grad, 1 - settings.momentum) : buffer;
  // The order of the columns does not matter, and that of memory spares a channels-last filter two
  // transposes.
  Shape order = dim_order(buffer);
  const auto first = std::ranges::find(order, 0);
  std::rotate(order.begin(), first, first + 1);
  const Tensor matrix = update.permute(order).reshape({update.size(0), -1});
  const auto rows = static_cast<double>(matrix.size(0));
  const auto columns = static_cast<double>(matrix.size(1));
  const Tensor direction = rows > columns ? newton_schulz(matrix.transpose(0, 1), settings).transpose(0, 1)
                                          : newton_schulz(matrix, settings);
  const double scale = settings.match_rms_adamw != 0 ? 0.2 * std::sqrt(std::max(rows, columns))
                                                     : std::sqrt(std::max(1.0, rows / columns));
  slot.grad = allocate_like(slot.param, slot.param.dtype());
  const Tensor target = slot.grad.permute(order);
  target.copy_(direction.reshape(target.shape()));
  if (scale != 1) slot.grad.mul_(scale);
}

constexpr std::array muon_settings{
    Setting{"lr", &Hyperparameters::lr},
    Setting{"weight_decay", &Hyperparameters::weight_decay},
    Setting{"momentum", &Hyperparameters::momentum},
    Setting{"nesterov", &Hyperparameters::nesterov},
    Setting{"ns_coefficients.0", &Hyperparameters::ns_a},
    Setting{"ns_coefficients.1", &Hyperparameters::ns_b},
    Setting{"ns_coefficients.2", &Hyperparameters::ns_c},
    Setting{"eps", &Hyperparameters::eps},
    Setting{"ns_steps", &Hyperparameters::ns_steps},
    Setting{"match_rms_adamw", &Hyperparameters::match_rms_adamw},
};
constexpr std::array muon_moments{Moment{"momentum_buffer"}};
constexpr Method muon{"Muon", &OptimKernels::sgd, muon_settings, muon_moments, check_muon, orthogonalise, 2};

Hyperparameters hyperparameters_of(const MuonOptions& options) {
  return {.lr = options.lr,
          .momentum = options.momentum,
          .weight_decay = options.weight_decay,
          .nesterov = options.nesterov ? 1.0 : 0.0,
          .eps = options.eps,
          .ns_a = options.ns_coefficients[0],
          .ns_b = options.ns_coefficients[1],
          .ns_c = options.ns_coefficients[2],
          .ns_steps = static_cast<double>(options.ns_steps),
          .match_rms_adamw = options.adjust_lr_fn == AdjustLR::match_rms_adamw ? 1.0 : 0.0};
}

}  // namespace

Muon::Muon(const std::vector<Tensor>& params, const MuonOptions& options)
    : Muon(std::vector{ParamGroup{.params = params}}, options) {}
Muon::Muon(const std::vector<ParamGroup>& groups, const MuonOptions& options)
    : FusedOptimizer(muon, hyperparameters_of(options), groups) {}

}  // namespace wick::optim
