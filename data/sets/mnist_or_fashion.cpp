#include "wick/data/sets/mnist_or_fashion.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "wick/data/sets/find_files.h"

namespace wick::data {

const StandardSet& set_of(MnistKind kind) {
  return kind == MnistKind::digits ? standard_sets().mnist : standard_sets().fashion_mnist;
}

std::optional<MnistKind> kind_of_images(const Tensor& images) {
  constexpr int64_t image_bytes = int64_t{28} * 28;
  const Tensor dense = images.contiguous();
  for (int64_t i = 0; i < dense.size(0); ++i) {
    const uint8_t* image = dense.data<uint8_t>() + i * image_bytes;
    const uint64_t mark = uint64_t{crc32(0, image, image_bytes)} << 32U | adler32(1, image, image_bytes);
    for (const MnistKind kind : {MnistKind::digits, MnistKind::fashion}) {
      if (std::ranges::count(set_of(kind).known_images, mark) > 0) return kind;
    }
  }
  return std::nullopt;
}

std::optional<MnistKind> kind_of_labels(const Tensor& labels) {
  const std::vector<int64_t> values = labels.to(DType::int64).to_vector<int64_t>();
  const auto starts_with = [&](const std::array<int64_t, 12>& start) {
    return values.size() >= start.size() && std::equal(start.begin(), start.end(), values.begin());
  };
  if (starts_with({5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5}) || starts_with({7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6}))
    return MnistKind::digits;
  if (starts_with({9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9}) || starts_with({9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5}))
    return MnistKind::fashion;
  return std::nullopt;
}

std::optional<MnistKind> kind_named_by(const std::filesystem::path& place) {
  std::filesystem::path path = (std::filesystem::absolute(place) / "").lexically_normal().parent_path();
  if (!is_folder(path) && plain_name(path).find("mnist") == std::string::npos) path = path.parent_path();
  if (plain_name(path) == "raw") path = path.parent_path();
  std::string name = plain_name(path);
  std::erase_if(name, [](char letter) { return letter == '-' || letter == ' '; });
  if (name.starts_with("fashionmnist")) return MnistKind::fashion;
  const bool is_mnists = is_folder(path) ? name == "mnist" : name.starts_with("mnist");
  if (is_mnists && name.find("fashion") == std::string::npos) return MnistKind::digits;
  return std::nullopt;
}

}  // namespace wick::data
