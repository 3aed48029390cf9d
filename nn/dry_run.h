// What layers need to know of record() and export_onnx(), whose passes are no part of training. They are also
// where sizes are inferred.
#pragma once

#include <functional>
#include <string_view>

#include "wick/nn/module.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/grad_mode.h"

namespace wick::nn {

/// While one lives, layers run in eval mode, without gradients and without Autocast. It puts the random state
/// back.
class DryRun {
 public:
  [[nodiscard]] DryRun();
  ~DryRun();

 private:
  Tensor outer_state_;
  NoGrad no_grad_;
  Autocast full_precision_{false};
};

/// Whether this thread has a DryRun.
bool is_dry_run();
/// Whether that is an export's, whose graph will make real predictions.
bool is_export();

/// For a layer that awaits its input size and is given `x`: calls `build` with the size of dimension `dim`
/// and the type for its parameters, which then move to the device of `x`. Throws outside record().
void build_for(Layer& layer, const Tensor& x, int64_t dim,
               const std::function<void(int64_t size, DType dtype)>& build);

[[noreturn]] void fail_not_inferred(std::string_view op, std::string_view layer = "the layer");

}  // namespace wick::nn
