// Where a classifier looked: Grad-CAM (Selvaraju et al., 2017).
#pragma once

#include <functional>

#include "wick/nn/module.h"

namespace wick::training {

/// How much each place of `image` [C, H, W] raised the number that `pick` takes from the model's outputs, as
/// [h, w] from 0 to 1. It is undefined if the model has no such places, or none of them raised the number.
///
/// The places are those of the last layer's output that has any and that the number depends on. That is the
/// last feature map or, with a class token, the patches that the last attention is given. The model runs in
/// eval mode, and keeps its modes and gradients.
Tensor grad_cam(nn::Layer& model, const Tensor& image,
                const std::function<Tensor(const Tensor& outputs)>& pick);

}  // namespace wick::training
