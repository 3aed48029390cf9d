// Class names in the metadata of a file of weights, as a JSON array under the key "class_names".
// A name that is not UTF-8 is stored as the array of its bytes.
#pragma once

#include <filesystem>

#include "wick/nn/module.h"
#include "wick/tensor/io/metadata.h"

namespace wick::nn {

/// Empty if there are no names.
io::Metadata class_names_metadata(const std::vector<std::string>& names);
/// Saves the module's state, and its class names if it has any, which only safetensors can hold.
void save_with_class_names(const Module& module, const std::filesystem::path& path, io::Metadata others = {});
/// Empty if there are none. `source` is whatever load() takes.
std::vector<std::string> stored_class_names(const std::filesystem::path& source);

}  // namespace wick::nn
