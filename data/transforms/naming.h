// Errors that say which image a transform failed on.
#pragma once

#include <exception>

#include "wick/data/image_source.h"
#include "wick/tensor/check.h"

namespace wick::data {

/// Returns `work()`. An error in it gets the image's name.
template <class Work>
auto naming(const ImageSource& source, int64_t index, const Work& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    std::throw_with_nested(Error(fmt::format("Loader: {}: {}", source.name(index), error.what())));
  }
}

}  // namespace wick::data
