#include "wick/tensor/io/file.h"

#include "wick/tensor/io/contents.h"
#include "wick/tensor/io/hub.h"
#include "wick/tensor/io/npy.h"
#include "wick/tensor/io/safetensors.h"
#include "wick/tensor/io/text.h"
#include "wick/tensor/io/torch_file.h"
#include "wick/tensor/io/utf8.h"

namespace wick {
namespace {

bool is_named_for_pytorch(const std::filesystem::path& path) {
  const std::string name = io::lower_case(path.filename().string());
  for (const char* ending : {".pt", ".pth", ".pth.tar", ".ckpt", ".bin"}) {
    if (name.ends_with(ending)) return true;
  }
  return false;
}

/// Whether it reads as OWNER/REPO, and neither as a weights file nor as anything in a folder that exists.
bool may_mean_the_hub(const std::filesystem::path& path) {
  const std::string extension = io::lower_case(path.extension().string());
  std::error_code unknown;
  return path.is_relative() && std::distance(path.begin(), path.end()) == 2 && !is_named_for_pytorch(path) &&
         extension != ".safetensors" && extension != ".npz" && extension != ".npy" &&
         !std::filesystem::exists(path.parent_path(), unknown) && !unknown;
}

StateDict read_any_format(const std::string& op, const std::filesystem::path& path, io::Selection selection) {
  if (!io::is_hub_name(path) && may_mean_the_hub(path))
    fail(op, "{0}: No such file; for a model on the Hugging Face Hub, write hf:{0}", path.string());
  const io::InputFile file(op, io::is_hub_name(path) ? io::fetch_from_hub(op, path) : path);
  // It goes first because its header's length may look like another format's mark.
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

}  // namespace

void save(const StateDict& tensors, const std::filesystem::path& path) {
  io::AtomicFile file("save", path);
  for (const auto& [name, tensor] : tensors) {
    if (!io::is_utf8(name)) file.refuse(fmt::format("the name {} is not UTF-8", io::quote(name)));
  }
  const std::string extension = io::lower_case(path.extension().string());
  if (is_named_for_pytorch(path)) {
    io::write_torch(tensors, file);
  } else if (extension == ".npz") {
    io::write_npz(tensors, file);
  } else if (extension == ".npy") {
    if (tensors.size() != 1)
      file.refuse(fmt::format("an .npy file holds one tensor, not {}; use .npz", tensors.size()));
    io::write_npy(tensors.begin()->second, file);
  } else {
    io::write_safetensors(tensors, file);
  }
  file.commit();
}

void save(const Tensor& tensor, const std::filesystem::path& path) {
  check_defined("save", {"tensor", tensor});
  if (!is_named_for_pytorch(path)) return save(StateDict{{io::lone_name, tensor}}, path);
  io::AtomicFile file("save", path);
  io::write_torch(tensor, file);
  file.commit();
}

StateDict load(const std::filesystem::path& path, const LoadFileOptions& options) {
  return read_any_format("load", path, io::Selection(options.key));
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
