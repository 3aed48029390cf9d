// What the fuzz targets of tensor files share.
#pragma once

#include "tests/fuzz/input.h"
#include "wick/base/input_file.h"
#include "wick/tensor/state_dict.h"

namespace wick::fuzz {

/// Runs `read` on the bytes, and then visits the elements, so that the sanitizer sees a view out of bounds.
template <class Read>
int reads_tensors(const uint8_t* data, size_t size, const Read& read) {
  return parses_or_refuses([&] {
    int64_t left = 1 << 20;  // A small file may rightly expand to far more.
    for (const auto& [name, tensor] : StateDict(read(io::InputFile("fuzz", as_file(data, size))))) {
      if (tensor.numel() > left) continue;
      left -= tensor.numel();
      tensor.template to_vector<double>();
    }
  });
}

}  // namespace wick::fuzz
