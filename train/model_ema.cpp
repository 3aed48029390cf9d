#include "wick/train/model_ema.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

#include "wick/base/trace.h"
#include "wick/optim/check.h"
#include "wick/optim/kernels.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/modes.h"

namespace wick::training {
namespace {

using optim::detail::AverageSlot;

constexpr std::string_view op = "ModelEma";

DType average_dtype(const Tensor& tensor) {
  return is_floating(tensor.dtype()) ? compute_dtype(tensor.dtype()) : tensor.dtype();
}

/// A copy of `values` that can be the average of `tensor`.
Tensor average_from(const Tensor& values, const Tensor& tensor) {
  const Tensor average = allocate_like(tensor, average_dtype(tensor));
  copy_into(average, values);
  return average;
}

void check_shape(const std::string& key, const Tensor& tensor, const Tensor& average) {
  if (average.shape() != tensor.shape())
    fail(op, "{} is now {}, but its average is {}", key, tensor.shape(), average.shape());
}

/// Several elements of an expanded buffer are one in memory, which copy_() would refuse.
void overwrite(const Tensor& tensor, const Tensor& values) {
  mark_changed(tensor);
  copy_into(tensor, values);
}

}  // namespace

ModelEma::ModelEma(const nn::Module& model, const ModelEmaOptions& options) : options_(options) {
  optim::check_fraction(op, "decay", options.decay);
  optim::check_fraction(op, "min_decay", options.min_decay);
  optim::check_not_negative(op, "update_after_step", static_cast<double>(options.update_after_step));
  optim::check_positive(op, "warmup_gamma", options.warmup_gamma);
  optim::check_positive(op, "warmup_power", options.warmup_power);
  for (const auto& [key, tensor] : model.named_parameters()) entries_.push_back({key, tensor, false});
  for (const auto& [key, tensor] : model.named_buffers()) entries_.push_back({key, tensor, true});
}

double ModelEma::next_decay() const {
  const int64_t step = updates_ - options_.update_after_step;
  if (step <= 0) return 0;
  if (!options_.use_warmup) return options_.decay;
  const double warm =
      1 - std::pow(1 + static_cast<double>(step) / options_.warmup_gamma, -options_.warmup_power);
  return std::max(std::min(warm, options_.decay), options_.min_decay);
}

void ModelEma::check_not_averaged(const char* action) const {
  if (is_in_model_)
    fail(op, "the model has the averaged weights now; end that AveragedWeights before {}", action);
}

void ModelEma::update() {
  check_not_averaged("an update");
  const trace::Span span("moving average");
  const double weight = 1 - next_decay();
  std::vector<AverageSlot> slots;
  slots.reserve(entries_.size());
  for (Entry& entry : entries_) {
    const Tensor value = is_dense(entry.tensor) ? entry.tensor : copy_of(entry.tensor);
    if (!entry.average.defined()) entry.average = average_from(value, value);
    check_shape(entry.key, value, entry.average);
    if (!optim::detail::is_like(entry.average, value, average_dtype(value)))
      entry.average = average_from(entry.average, value);
    slots.push_back({entry.average, value, entry.is_buffer && options_.exclude_buffers ? 1 : weight});
  }
  for (auto first = slots.begin(); first != slots.end();) {
    const Device device = first->value.device();
    const auto last = std::partition(first, slots.end(),
                                     [&](const AverageSlot& slot) { return slot.value.device() == device; });
    kernels<optim::detail::OptimKernels>(device).average({first, last});
    first = last;
  }
  ++updates_;
}

StateDict ModelEma::state_dict() const {
  StateDict state{{"updates", full({}, updates_, {.dtype = DType::int64})}};
  if (updates_ == 0) return state;
  for (const Entry& entry : entries_) {
    state.set("average." + entry.key, entry.average);
    if (is_in_model_) state.set("trained." + entry.key, entry.trained);
  }
  return state;
}

void ModelEma::load_state_dict(const StateDict& state) {
  check_not_averaged("loading");
  optim::StateReader reader(op, state);
  const int64_t updates = reader.take_count("updates");
  const bool has_trained = !entries_.empty() && reader.contains("trained." + entries_.front().key);
  std::vector<Entry> loaded = entries_;
  for (Entry& entry : loaded) {
    const Shape& shape = entry.tensor.shape();
    entry.average =
        updates > 0 ? average_from(reader.take("average." + entry.key, shape), entry.tensor) : Tensor();
    if (has_trained) entry.trained = reader.take("trained." + entry.key, shape);
  }
  reader.check_all_taken();
  for (Entry& entry : loaded) {
    if (has_trained) overwrite(entry.tensor, std::exchange(entry.trained, {}));
  }
  entries_ = std::move(loaded);
  updates_ = updates;
  note_change();
}

AveragedWeights::AveragedWeights(ModelEma& ema) : ema_(ema) {
  ema.check_not_averaged("beginning another");
  ema.is_in_model_ = true;
  if (ema.updates_ == 0) return;
  try {
    // Buffers may share memory, so all are set aside before any is overwritten.
    for (ModelEma::Entry& entry : ema.entries_) {
      check_shape(entry.key, entry.tensor, entry.average);
      entry.trained = copy_of(entry.tensor);
    }
    for (const ModelEma::Entry& entry : ema.entries_) overwrite(entry.tensor, entry.average);
  } catch (...) {
    restore();
    throw;
  }
}

AveragedWeights::~AveragedWeights() noexcept(false) {
  try {
    restore();
  } catch (const Error&) {
    // A GPU that has failed also fails these copies, and its first error is the one to report.
    if (std::uncaught_exceptions() == 0) throw;
  }
}

void AveragedWeights::restore() {
  ema_.is_in_model_ = false;
  for (ModelEma::Entry& entry : ema_.entries_) {
    if (entry.trained.defined()) overwrite(entry.tensor, std::exchange(entry.trained, {}));
  }
}

}  // namespace wick::training
