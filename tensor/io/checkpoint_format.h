// What marks a file of tensors as a checkpoint of Wick's, and how it holds texts.
#pragma once

#include <string>
#include <vector>

#include "wick/tensor/io/contents.h"

namespace wick::io {

inline constexpr const char* checkpoint_version_key = "wick_checkpoint_version";
/// Without a Run, a program may call any part of its checkpoint "run", so this key tells a Run's.
inline constexpr const char* key_of_a_run = "run.model_name";

/// Whether the tensors are a checkpoint's, and one of them is `key` or lies under it.
bool is_checkpoint(const std::vector<TensorInfo>& listing, const std::string& key = checkpoint_version_key);
/// The same of a file. Only safetensors is listed, since another format may have to be read whole for that.
bool is_checkpoint_file(const std::filesystem::path& file, const std::string& key);

/// Texts without a zero byte, in any encoding, as one uint8 tensor.
Tensor pack_texts(const std::vector<std::string>& texts);
std::vector<std::string> unpack_texts(const Tensor& bytes);
/// The texts that a checkpoint has under `key`, such as "run.classes". Any other file has none.
std::vector<std::string> checkpoint_texts(const std::filesystem::path& file, const std::string& key);

}  // namespace wick::io
