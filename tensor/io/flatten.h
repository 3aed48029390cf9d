// From the nested containers of a pickle to tensors with dotted names.
#pragma once

#include <functional>

#include "wick/tensor/io/pickle.h"
#include "wick/tensor/io/selection.h"

namespace wick::io {

inline constexpr int max_pickle_depth = 100;

/// Says which objects, beside NumPy's arrays, are tensors, and reads them.
struct PickledTensors {
  std::function<bool(const Object&)> is_one;
  std::function<Tensor(const Object&, const std::string& name)> read;
  std::function<StoredForm(const Object&, const std::string& name)> form;
};

/// Without a key in `selection`, it takes the model's state out of a training checkpoint.
StateDict flatten(const InputFile& file, const Pickle& pickle, const PickledTensors& tensors,
                  Selection selection);

}  // namespace wick::io
