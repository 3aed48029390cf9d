// Finding that the ranks' copies of a model are no longer the same.
#pragma once

#include <string_view>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// The CRC-32 of a tensor's elements, in row-major order.
int64_t checksum(const Tensor& tensor);

/// Throws on every rank, naming a parameter, unless all have the same bits in each. The host waits for it.
void check_same_values(std::string_view op, const World& world, const StateDict& parameters);

}  // namespace wick::dist
