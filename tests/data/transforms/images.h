// Images for the tests of transforms.
#pragma once

#include "tests/support/fixture.h"
#include "wick/data/transforms.h"
#include "wick/tensor/creation.h"

namespace wick::test {

/// Scattered bytes. The twin of noise() in tests/fixtures/transforms.py.
inline Tensor noise(const Shape& shape) { return pattern(shape, 1).mul_(64).add_(127.5).to(DType::uint8); }

inline Tensor floats_of(const Tensor& bytes) { return data::ToTensor()(bytes); }

inline const data::Normalize imagenet_normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});

}  // namespace wick::test
