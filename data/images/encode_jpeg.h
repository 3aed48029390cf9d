// An image as the bytes of a JPEG file.
#pragma once

#include <string>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// It takes what write_image does.
std::string encode_jpeg(const Tensor& image, int quality);

}  // namespace wick::data
