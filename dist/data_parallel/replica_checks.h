// Checking that every rank has the same model. The host waits for each check, so none is for every step.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// Throws on every rank, quoting the first line that differs, unless all have the same `lines`.
void check_same_lines(std::string_view op, const World& world, const std::vector<std::string>& lines);

/// A tensor's name, shape, type and kind of device, for check_same_lines().
std::string describe_tensor(const std::string& name, const Tensor& tensor);

/// The same check for named tensors.
void check_same_tensors(std::string_view op, const World& world, const StateDict& tensors);
/// Throws on every rank, naming a parameter, unless all have the same bits in each.
void check_same_values(std::string_view op, const World& world, const StateDict& parameters);

}  // namespace wick::dist
