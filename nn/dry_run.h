// What layers need to know of record(), whose pass is no part of training. It is also where sizes are
// inferred.
#pragma once

#include <functional>
#include <string_view>

#include "wick/nn/module.h"

namespace wick::nn {

/// Whether this thread is inside record().
bool is_dry_run();

/// For a layer that awaits its input size and is given `x`: calls `build` with the size of dimension `dim`
/// and the type for its parameters, which then move to the device of `x`. Throws outside record().
void build_for(Layer& layer, const Tensor& x, int64_t dim,
               const std::function<void(int64_t size, DType dtype)>& build);

[[noreturn]] void fail_not_inferred(std::string_view op, std::string_view layer = "the layer");

}  // namespace wick::nn
