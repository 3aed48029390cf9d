#include "wick/tensor/io/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "wick/fetch/archive.h"
#include "wick/fetch/zip_writer.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/stored_type.h"
#include "wick/tensor/layout.h"

namespace wick::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view extension = ".npy";
/// NumPy's own limit.
constexpr int64_t max_npy_header_bytes = 10'000;

/// A Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class Header {
 public:
  Header(const Cursor& source, const std::string& name, std::string_view text)
      : source_(source), text_(text) {
    rest_ = text;
    expect("{");
    int fields = 0;
    for (; !take("}"); take(",")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (take("[")) source.refuse("{} is an array of records; save each field as an array", quote(name));
        type = string();
        fields |= 1;
      } else if (key == "fortran_order") {
        is_fortran = take("True");
        if (!is_fortran) expect("False");
        fields |= 2;
      } else if (key == "shape") {
        shape = checked_shape(source, name, integers());
        fields |= 4;
      } else {
        refuse();
      }
    }
    if (fields != 7) refuse();
  }

  std::string_view type;
  bool is_fortran = false;
  Shape shape;

 private:
  [[noreturn]] void refuse() const {
    source_.refuse("its header is not NumPy's: {}",
                   quote(text_.substr(0, text_.find_last_not_of(" \n") + 1)));
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse();
  }

  std::string_view string() {
    if (!take("'")) expect("\"");
    const size_t length = rest_.find_first_of("'\"");
    if (length == std::string_view::npos) refuse();
    const std::string_view content = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return content;
  }

  std::vector<int64_t> integers() {
    std::vector<int64_t> values;
    for (expect("("); !take(")"); take(",")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), values.emplace_back());
      if (error != std::errc()) refuse();
      rest_.remove_prefix(end - rest_.begin());
      take("L");  // Python 2's long.
    }
    return values;
  }

  const Cursor& source_;
  std::string_view text_;
  std::string_view rest_;
};

std::string read_header_text(Cursor& source) {
  if (source.text(magic.size()) != magic) source.refuse("it is not a NumPy array");
  const int major = source.number<uint8_t>();
  const int minor = source.number<uint8_t>();
  if (major < 1 || major > 3)
    source.refuse("it has version {}.{} of NumPy's format, not 1 to 3", major, minor);
  const int64_t length = major == 1 ? source.number<uint16_t>() : source.number<uint32_t>();
  if (length > max_npy_header_bytes)
    source.refuse("its header claims {} bytes, but the limit is {}", length, max_npy_header_bytes);
  return source.text(length);
}

Tensor in_numpy_type(const Tensor& tensor) {
  return tensor.dtype() == DType::bfloat16 ? in_dtype(tensor, DType::float32) : tensor;
}

/// All that comes before the elements, in version 1.0.
std::string header_of(const Tensor& tensor) {
  const StoredType& type = stored_type(tensor.dtype());
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type.bytes == 1 ? '|' : '<', type.numpy,
                                 fmt::join(tensor.shape().begin(), tensor.shape().end(), ", "),
                                 tensor.dim() == 1 ? "," : "");
  const std::string start = std::string(magic) + packed(uint8_t{1}, uint8_t{0});
  text.append(-(start.size() + sizeof(uint16_t) + text.size() + 1) % 64, ' ');
  return start + packed(static_cast<uint16_t>(text.size() + 1)) + text + '\n';
}

}  // namespace

bool is_npy(const InputFile& file) { return file.head(magic.size()) == magic; }

bool is_npz(const InputFile& file) {
  if (!is_zip(file)) return false;
  Archive archive(file);
  return !archive.next() || archive.name().ends_with(extension);
}

Tensor read_npy(Cursor source, const std::string& name) {
  const std::string text = read_header_text(source);
  const Header header(source, name, text);
  Tensor tensor = read_array(source, name, header.type, header.shape, header.is_fortran);
  if (source.left() != 0) source.refuse("it has {} stray bytes after its array", source.left());
  return tensor;
}

StoredForm npy_form(Cursor source, const std::string& name) {
  const std::string text = read_header_text(source);
  const Header header(source, name, text);
  return {name_of_numpy_type(header.type), header.shape};
}

StateDict read_npz(const InputFile& file, Selection selection) {
  for (Archive archive(file); archive.next();) {
    if (!archive.name().ends_with(extension)) continue;
    const std::string name = archive.name().substr(0, archive.name().size() - extension.size());
    selection.offer(
        name, [&] { return read_npy(archive.content(), name); },
        [&] { return npy_form(archive.content(), name); });
  }
  return selection.finish(file);
}

void write_npy(const Tensor& tensor, AtomicFile& file) {
  const Tensor array = in_numpy_type(tensor);
  const std::string header = header_of(array);
  const RowMajor elements(array);
  file.write(header.data(), std::ssize(header));
  file.write(elements.bytes().data(), std::ssize(elements.bytes()));
}

void write_npz(const StateDict& tensors, AtomicFile& file) {
  ZipWriter zip(file);
  for (const auto& [name, tensor] : tensors) {
    const Tensor array = in_numpy_type(tensor);
    zip.add(name + std::string(extension), {header_of(array), RowMajor(array).bytes()});
  }
  zip.finish();
}

}  // namespace wick::io
