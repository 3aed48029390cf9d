// What a Transform holds: a flat list of steps, each of which is plain data.
#pragma once

#include <variant>
#include <vector>

#include "wick/data/transforms.h"

namespace wick::data {
namespace step {

struct ToTensor {};

}  // namespace step

using Step = std::variant<step::ToTensor>;

struct Transform::Steps {
  static const std::vector<Step>& of(const Transform& transform);

  std::vector<Step> list;
};

}  // namespace wick::data
