#include "wick/data/sets/idx.h"

#include <algorithm>
#include <array>

#include "wick/data/sets/gzip_reader.h"
#include "wick/fetch/archive.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::data {
namespace {

constexpr uint8_t unsigned_byte_code = 8;

Shape read_shape(const io::InputFile& file, GzipReader& bytes) {
  std::array<uint8_t, 4> word{};
  if (bytes.read(word.data(), 4) != 4 || word[0] != 0 || word[1] != 0 || word[3] > max_rank) {
    file.refuse_format("an IDX file");
  }
  if (word[2] != unsigned_byte_code) {
    file.refuse("its elements have the IDX type {}, but must be unsigned bytes, type {}", word[2],
                unsigned_byte_code);
  }
  Shape shape;
  int64_t extent = 1;
  for (int left = word[3]; left > 0; --left) {
    if (bytes.read(word.data(), 4) != 4) file.refuse("it is cut short inside its header; fetch it again");
    int64_t size = 0;
    for (const uint8_t byte : word) size = size * 256 + byte;
    if (size > io::max_unpacked_bytes / extent) file.refuse("its header claims more than the limit of 8 GiB");
    extent *= std::max<int64_t>(size, 1);
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

Tensor read_idx(const std::string& op, const std::filesystem::path& path) {
  const io::InputFile file(op, path);
  GzipReader bytes(file);
  const Shape shape = read_shape(file, bytes);

  const auto refuse_cut = [&] {
    file.refuse("it is cut short of the {} bytes that its header promises; fetch it again", shape);
  };
  if (shape.numel() > bytes.most_bytes()) refuse_cut();
  Tensor values = empty(shape, {.dtype = DType::uint8});
  if (bytes.read(values.data_ptr(), shape.numel()) != shape.numel()) refuse_cut();
  // Reading on to the end also makes zlib verify the checksum.
  char extra = 0;
  if (bytes.read(&extra, 1) != 0)
    file.refuse("it holds more than the {} bytes that its header promises", shape);
  return values;
}

}  // namespace wick::data
