// Bringing ranks to one mind. The host waits for each of these, so they are for setting up and not for each
// step.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// The largest of the ranks' values in each place.
std::vector<int64_t> max_over_ranks(const World& world, const std::vector<int64_t>& values);

/// Row-major CPU tensors, not initialised, with the names, types and shapes of rank `root`'s `state`.
StateDict blank_like_root(const World& world, const StateDict& state, int64_t root);

/// Throws on every rank, quoting the first line that differs, unless all have the same `lines`.
void check_same_lines(std::string_view op, const World& world, const std::vector<std::string>& lines);

/// A tensor's name, shape, type and kind of device, for check_same_lines().
std::string describe_tensor(const std::string& name, const Tensor& tensor);

/// The same check for named tensors.
void check_same_tensors(std::string_view op, const World& world, const StateDict& tensors);

}  // namespace wick::dist
