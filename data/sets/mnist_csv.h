// MNIST as a table of text: a row for each image, with its label and 784 pixels.
#pragma once

#include "wick/base/input_file.h"
#include "wick/tensor/check.h"

namespace wick::data {

inline constexpr int64_t mnist_side = 28;

struct LabelledImages {
  Tensor images;
  Tensor labels;
};

/// uint8 images [N, 28, 28] and labels [N], from a file that is plain or gzipped.
LabelledImages read_mnist_csv(const io::InputFile& file);

}  // namespace wick::data
