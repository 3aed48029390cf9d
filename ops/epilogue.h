// The op's side of an Epilogue: setting it up, and taking a gradient back through it.
#pragma once

#include <initializer_list>

#include "wick/autograd/function.h"
#include "wick/graph/graph.h"
#include "wick/ops/kernels/epilogue.h"

namespace wick {

/// As an op of its own.
Tensor activate(Activation activation, const Tensor& x);

std::optional<Activation> activation_named(std::string_view name);

/// Whether a kernel can add `residual`, if there is one, to a result of this shape with the type and device
/// of `like`. Any other sum is broadcast or promoted, and so takes an op of its own.
bool can_fuse(const Tensor& residual, const Shape& shape, const Tensor& like);

/// For a kernel that writes `y`. It saves something only if one of `inputs` will want a gradient.
Epilogue with_saved(Epilogue epilogue, const Tensor& y,
                    std::initializer_list<std::reference_wrapper<const Tensor>> inputs);

/// The output's gradient, dense in `order`, and taken back through the activation.
Tensor gradient_before(autograd::Backward& backward, Activation activation, const Tensor& saved,
                       const Shape& order);

/// A recorded op's attributes, with its activation if it has one.
graph::Attributes with_activation(Activation activation, graph::Attributes attributes = {});

}  // namespace wick
