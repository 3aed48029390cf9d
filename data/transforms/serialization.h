// Transforms as a checkpoint stores them: a JSON list of steps, with torchvision's names and arguments, such
// as
// [{"name": "CenterCrop", "size": [224, 224]}, {"name": "ToTensor"}]. Format 1 stored the text of
// to_string().
#pragma once

#include <string>

#include "wick/data/transforms.h"

namespace wick::data {

std::string serialize(const Transform& transform);
/// Reads either format. It refuses a Lambda, whose code is not stored.
Transform deserialize_transform(const std::string& stored);
/// What to_string() gave for the stored transform, even if that has a Lambda.
std::string describe_transform(const std::string& stored);

}  // namespace wick::data
