// From the nested containers of a pickle to tensors with dotted names.
#pragma once

#include <functional>

#include "wick/tensor/io/pickle.h"
#include "wick/tensor/io/torch_storages.h"

namespace wick::io {

inline constexpr int max_pickle_depth = 100;

/// The objects, beside NumPy's arrays, that are tensors, and where their elements lie.
struct PickledTensors {
  Object::Kind kind;
  std::function<TorchView(const Object&, const std::string& name)> view_of;
  TorchStorages& storages;
};

/// Without a key in `selection`, it takes the model's state out of a training checkpoint.
StateDict flatten(const InputFile& file, const Pickle& pickle, const PickledTensors& tensors,
                  Selection selection);

}  // namespace wick::io
