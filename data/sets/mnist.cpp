#include "wick/data/mnist.h"

#include <algorithm>
#include <array>

#include "wick/data/sets/find.h"
#include "wick/data/sets/idx.h"
#include "wick/data/sets/mnist_csv.h"
#include "wick/data/sets/mnist_files.h"
#include "wick/data/sets/open.h"
#include "wick/data/sets/unpacker.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/archive.h"
#include "wick/tensor/io/atomic_file.h"
#include "wick/tensor/io/npy.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;

constexpr int64_t side = 28;

const StandardSet& set_of(MnistKind kind) {
  return kind == MnistKind::digits ? catalogue().mnist : catalogue().fashion_mnist;
}

/// The two sets have the same file names, but the labels that they start with tell them apart.
std::optional<MnistKind> recognise(const std::vector<int64_t>& labels) {
  const auto starts_with = [&](const std::array<int64_t, 12>& start) {
    return labels.size() >= start.size() && std::equal(start.begin(), start.end(), labels.begin());
  };
  if (starts_with({5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5}) || starts_with({7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6}))
    return MnistKind::digits;
  if (starts_with({9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9}) || starts_with({9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5}))
    return MnistKind::fashion;
  return std::nullopt;
}

class MnistReader final : public SetReader {
 public:
  MnistReader(MnistKind kind, Split split, bool settles_for_fashion)
      : op_(set_of(kind).name), kind_(kind), split_(split), settles_for_fashion_(settles_for_fashion) {}

  std::optional<fs::path> find(const fs::path& root) const override {
    std::optional<fs::path> place = find_mnist(op_, root, kind_, split_);
    return place || !settles_for_fashion_ ? place : find_mnist(op_, root, MnistKind::fashion, split_);
  }

  std::string sought() const override { return describe_mnist_search(kind_, split_); }

  std::shared_ptr<const ImageSource> read(const fs::path& place) const override {
    if (is_folder(place)) {
      const fs::path images = require_file(op_, place, idx_images_name(split_), "[.gz]");
      const fs::path labels = require_file(op_, place, idx_labels_name(split_), "[.gz]");
      LabelledImages arrays;
      read_each(2, [&](int64_t i) {
        (i == 0 ? arrays.images : arrays.labels) = read_idx(op_, i == 0 ? images : labels);
      });
      return checked(arrays, images.string(), labels.string());
    }
    const io::InputFile file(op_, place);
    if (io::is_zip(file)) return read_npz(file, place);
    const std::string name = plain_name(place);
    // One table is one split. Giving it for both would test a model on what it was trained on.
    const bool is_test = name.find("test") != std::string::npos || name.find("t10k") != std::string::npos;
    const LabelledImages table = read_mnist_csv(file);
    if (is_test != (split_ == Split::test)) {
      file.refuse("by its name it is the {} split; for the other, give its own file or the folder of both",
                  is_test ? "test" : "training");
    }
    return checked(table, place.string(), place.string());
  }

  void unpack(const fs::path& file, const fs::path& folder) const override {
    const io::InputFile packed(op_, file);
    Unpacker bytes(packed);
    io::AtomicFile plain(op_, folder / file.stem());
    for (std::string piece; bytes.append_to(piece); piece.clear())
      plain.write(piece.data(), std::ssize(piece));
    plain.commit();
  }

 private:
  std::shared_ptr<const ImageSource> read_npz(const io::InputFile& file, const fs::path& path) const {
    const std::string x = split_ == Split::train ? "x_train" : "x_test";
    const std::string y = split_ == Split::train ? "y_train" : "y_test";
    LabelledImages arrays;
    for (io::Archive archive(file); archive.next();) {
      if (archive.name() == x + ".npy") arrays.images = io::read_npy(archive.content(), x);
      if (archive.name() == y + ".npy") arrays.labels = io::read_npy(archive.content(), y);
    }
    if (!arrays.images.defined() || !arrays.labels.defined())
      file.refuse("it lacks the arrays {} and {} of Keras's mnist.npz; if it is a zip of the set, unpack it",
                  x, y);
    return checked(arrays, fmt::format("{} ({})", path.string(), x),
                   fmt::format("{} ({})", path.string(), y));
  }

  std::shared_ptr<const ImageSource> checked(const LabelledImages& arrays, const std::string& images_name,
                                             const std::string& labels_name) const {
    const auto& [images, labels] = arrays;
    if (images.dim() != 3 || images.size(0) == 0 || images.size(1) != side || images.size(2) != side)
      fail(op_, "{}: it holds {}, but images must be [N, 28, 28] with N above 0", images_name,
           images.shape());
    if (images.dtype() != DType::uint8)
      fail(op_, "{}: its pixels are {}, but must be uint8, from 0 to 255", images_name, images.dtype());
    if (labels.dim() != 1) fail(op_, "{}: it holds {}, but labels must be [N]", labels_name, labels.shape());
    if (labels.dtype() != DType::uint8 && labels.dtype() != DType::int64)
      fail(op_, "{}: its labels are {}, but must be integers", labels_name, labels.dtype());
    if (images.size(0) != labels.size(0)) {
      fail(op_, "{} has {} images, but {} has {} labels; fetch both from one source", images_name,
           images.size(0), labels_name, labels.size(0));
    }
    const std::vector<int64_t> values = labels.to(DType::int64).to_vector<int64_t>();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < 0 || values[i] > 9)
        fail(op_, "{}: sample {} has the label {}, but labels go from 0 to 9", labels_name, i, values[i]);
    }
    const MnistKind kind = recognise(values).value_or(kind_);
    if (kind == MnistKind::digits && kind_ == MnistKind::fashion)
      fail(op_, "{}: it holds MNIST's digits; give Fashion-MNIST a folder of its own", images_name);
    return images_in_memory(images.reshape({images.size(0), 1, side, side}), tensor(values),
                            set_of(kind).classes, images_name);
  }

  std::string op_;
  MnistKind kind_;
  Split split_;
  bool settles_for_fashion_;
};

std::shared_ptr<const ImageSource> open(MnistKind kind, const fs::path& path, Split split, bool download) {
  const MnistReader reader(kind, split, /*settles_for_fashion=*/!download);
  return open_set(set_of(kind), reader, path, download);
}

}  // namespace

Mnist::Mnist(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open(MnistKind::digits, path, split, options.download), options.transform) {}

FashionMnist::FashionMnist(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open(MnistKind::fashion, path, split, options.download), options.transform) {}

}  // namespace wick::data
