#include "wick/tensor/io/file.h"

#include <unordered_set>

#include "wick/base/utf8.h"
#include "wick/fetch/hub.h"
#include "wick/fetch/shard_index.h"
#include "wick/tensor/io/contents.h"
#include "wick/tensor/io/file_format.h"
#include "wick/tensor/io/load_some.h"
#include "wick/tensor/io/metadata.h"
#include "wick/tensor/io/npy.h"
#include "wick/tensor/io/safetensors.h"
#include "wick/tensor/io/safetensors_header.h"
#include "wick/tensor/io/torch_file.h"

namespace wick {
namespace {

using io::FileFormat;

/// Whether it reads as OWNER/REPO, and neither as a file of a known kind nor as anything in a folder that
/// exists.
bool may_mean_the_hub(const std::filesystem::path& path) {
  std::error_code unknown;
  return path.is_relative() && std::distance(path.begin(), path.end()) == 2 &&
         io::format_named_by(path) == FileFormat::unnamed &&
         !std::filesystem::exists(path.parent_path(), unknown) && !unknown;
}

io::InputFile open_source(const std::string& op, const std::filesystem::path& source) {
  if (io::is_hub_name(source)) return {op, io::fetch_from_hub(op, source)};
  if (may_mean_the_hub(source))
    fail(op, "{0}: No such file; for a model on the Hugging Face Hub, write hf:{0}", source.string());
  return {op, source};
}

StateDict read_one_file(const io::InputFile& file, io::Selection selection) {
  // Safetensors goes first, because its header's length may look like another format's mark.
  if (io::is_safetensors(file)) return io::read_safetensors(file, selection);
  if (io::is_npz(file)) return io::read_npz(file, selection);
  if (io::is_torch(file)) return io::read_torch(file, selection);
  if (file.head(2) == "\x1f\x8b") file.refuse("it is compressed with gzip; unpack it first");
  if (!io::is_npy(file)) file.refuse_format("a safetensors, PyTorch or NumPy file");
  selection.offer(
      io::lone_name, [&] { return io::read_npy(io::Cursor(file)); },
      [&] { return io::npy_form(io::Cursor(file)); });
  return selection.finish(file);
}

bool is_index(const io::InputFile& file) { return !io::is_safetensors(file) && io::is_shard_index(file); }

StateDict read_shards(const std::string& op, const io::InputFile& index, io::Selection selection) {
  const io::ShardIndex shards = io::read_shard_index(index);
  const std::filesystem::path folder = index.path().parent_path();
  for (const auto& [shard, tensors] : shards) {
    std::error_code unknown;
    if (!std::filesystem::exists(folder / shard, unknown) && !unknown)
      index.refuse("its shard {} is not beside it; fetch all {} into one folder", io::quote(shard),
                   shards.size());
  }
  for (const auto& [shard, tensors] : shards) {
    std::unordered_set<std::string> found;
    const io::Selection whole_shard([&](const std::string& name, const auto& values, const auto& form) {
      found.insert(name);
      selection.offer(name, values, form);
    });
    read_one_file({op, folder / shard}, whole_shard);
    for (const std::string& tensor : tensors) {
      if (!found.contains(tensor))
        index.refuse("its shard {} lacks the tensor {}; fetch the index and its shards from one source",
                     io::quote(shard), io::quote(tensor));
    }
  }
  return selection.finish(index);
}

StateDict read_any_format(const std::string& op, const std::filesystem::path& path,
                          const io::Selection& selection) {
  const io::InputFile file = open_source(op, path);
  return is_index(file) ? read_shards(op, file, selection) : read_one_file(file, selection);
}

}  // namespace

void save(const StateDict& tensors, const std::filesystem::path& path, const SaveFileOptions& options) {
  io::AtomicFile file("save", path);
  for (const auto& [name, tensor] : tensors) {
    if (!io::is_utf8(name)) file.refuse(fmt::format("the name {} is not UTF-8", io::quote(name)));
  }
  const FileFormat format = io::format_named_by(path);
  if (!options.metadata.empty() &&
      (format == FileFormat::torch || format == FileFormat::npz || format == FileFormat::npy))
    file.refuse("its format cannot hold metadata; use .safetensors");
  switch (format) {
    case FileFormat::safetensors:
    case FileFormat::unnamed: io::write_safetensors(tensors, file, options.metadata); break;
    case FileFormat::torch: io::write_torch(tensors, file); break;
    case FileFormat::npz: io::write_npz(tensors, file); break;
    case FileFormat::npy:
      if (tensors.size() != 1)
        file.refuse(fmt::format("an .npy file holds one tensor, not {}; use .npz", tensors.size()));
      io::write_npy(tensors.begin()->second, file);
      break;
    case FileFormat::foreign:
      file.refuse(
          "its name promises a format that Wick does not write; end it in .safetensors, .pt, .npz or .npy");
  }
  file.commit();
}

void save(const Tensor& tensor, const std::filesystem::path& path) {
  check_defined("save", {"tensor", tensor});
  if (io::format_named_by(path) != FileFormat::torch) return save(StateDict{{io::lone_name, tensor}}, path);
  io::AtomicFile file("save", path);
  io::write_torch(tensor, file);
  file.commit();
}

StateDict load(const std::filesystem::path& path, const LoadFileOptions& options) {
  return read_any_format("load", path, io::Selection(options.key));
}

StateDict io::load_some(const std::filesystem::path& path, const LoadFileOptions& options,
                        const std::function<bool(const std::string& name)>& wanted) {
  return read_any_format("load", path, Selection(options.key, wanted));
}

io::Metadata io::load_metadata(const std::filesystem::path& source) {
  InputFile file = open_source("load", source);
  if (is_index(file)) file = {"load", file.path().parent_path() / read_shard_index(file).begin()->first};
  return is_safetensors(file) ? read_header(file).metadata : Metadata();
}

std::vector<TensorInfo> list_tensors(const std::filesystem::path& path, const LoadFileOptions& options) {
  std::vector<TensorInfo> listing;
  read_any_format("list_tensors", path, io::Selection(options.key, &listing));
  return listing;
}

Tensor load_tensor(const std::filesystem::path& path, const LoadFileOptions& options) {
  const StateDict tensors = load(path, options);
  if (tensors.empty()) fail("load_tensor", "{}: it holds no tensor", path.string());
  if (tensors.size() > 1) {
    fail("load_tensor", "{}: it holds {} tensors, from {} on, not one; choose with a key, or use load",
         path.string(), tensors.size(), io::quote(tensors.begin()->first));
  }
  return tensors.begin()->second;
}

}  // namespace wick
