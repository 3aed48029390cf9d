// Telling MNIST from Fashion-MNIST, whose files have the same names and sizes.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/data/sets/metadata.h"
#include "wick/tensor/tensor.h"

namespace wick::data {

enum class MnistKind : uint8_t { digits, fashion };

const StandardSet& set_of(MnistKind kind);

// Each gives nothing if it cannot tell, as for another set in the same format.

/// Looks for any of a set's known images among the uint8 images [N, 28, 28].
std::optional<MnistKind> kind_of_images(const Tensor& images);
/// Compares the first labels with those of the original splits.
std::optional<MnistKind> kind_of_labels(const Tensor& labels);
/// Goes by the place's name, or by its folder's if its own is one such as "train.csv" or "raw".
std::optional<MnistKind> kind_named_by(const std::filesystem::path& place);

}  // namespace wick::data
