#include "wick/data/mnist.h"

#include <utility>

#include "wick/base/atomic_file.h"
#include "wick/data/sets/find_files.h"
#include "wick/data/sets/gzip_reader.h"
#include "wick/data/sets/idx.h"
#include "wick/data/sets/mnist_csv.h"
#include "wick/data/sets/mnist_files.h"
#include "wick/data/sets/set_reader.h"
#include "wick/fetch/archive.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/npy.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;

const char* title_of(MnistKind kind) {
  return kind == MnistKind::digits ? "MNIST's digits" : "Fashion-MNIST's clothes";
}

/// One split, as one place has it.
struct Reading {
  fs::path place;
  LabelledImages arrays;
  /// What errors call the images.
  std::string name;
  /// Which set it is, if its content or else its name tells.
  std::optional<MnistKind> kind;
};

class MnistReader final : public SetReader {
 public:
  MnistReader(MnistKind kind, Split split, bool download)
      : op_(set_of(kind).name), kind_(kind), split_(split), download_(download) {}

  std::optional<fs::path> find(const fs::path& root) const override {
    chosen_.reset();
    for (const fs::path& place : find_mnist(root, kind_, split_)) {
      std::optional<Reading> reading = try_to_read(place);
      // An unreadable place may hold the set that is wanted, so read() must say what is wrong with it.
      if (!reading) return place;
      // Files that could be anything count for the set that is wanted, unless they lie with the other one.
      if (reading->kind == kind_ || (!reading->kind && !chosen_)) {
        chosen_ = std::move(reading);
        return place;
      }
      if (download_ && place == root / set_of(kind_).folder) refuse_other_set(*reading);
      if (!chosen_) chosen_ = std::move(reading);
    }
    if (download_) {
      chosen_.reset();
      return std::nullopt;
    }
    if (chosen_) return chosen_->place;
    const std::vector<fs::path> clothes = find_mnist(root, MnistKind::fashion, split_);
    return clothes.empty() ? std::nullopt : std::optional(clothes.front());
  }

  std::string sought() const override { return describe_mnist_search(kind_, split_); }

  std::shared_ptr<const ImageSource> read(const fs::path& place) const override {
    const Reading reading = chosen_ && chosen_->place == place ? *chosen_ : read_any_form(place);
    const MnistKind kind = reading.kind.value_or(kind_);
    if (kind != kind_) {
      if (kind_ == MnistKind::fashion) refuse_other_set(reading);
      check_other_split_is_no_digits(place);
    }
    const auto& [images, labels] = reading.arrays;
    return images_in_memory(images.reshape({images.size(0), 1, mnist_side, mnist_side}),
                            labels.to(DType::int64), set_of(kind).classes, reading.name);
  }

  void unpack(const fs::path& file, const fs::path& folder) const override {
    const io::InputFile packed(op_, file);
    GzipReader bytes(packed);
    io::AtomicFile plain(op_, folder / file.stem());
    for (std::string piece; bytes.append_to(piece); piece.clear())
      plain.write(piece.data(), std::ssize(piece));
    plain.commit();
  }

 private:
  [[noreturn]] void refuse_other_set(const Reading& reading) const {
    fail(op_, "{}: it holds {}, going by its content or else its name; give each set a folder of its own",
         reading.name, title_of(kind_ == MnistKind::digits ? MnistKind::fashion : MnistKind::digits));
  }

  /// Downloads of both sets into one folder overwrite each other's files.
  void check_other_split_is_no_digits(const fs::path& folder) const {
    const std::optional<fs::path> other =
        find_file(folder, idx_labels_name(split_ == Split::train ? Split::test : Split::train));
    if (other && kind_of_labels(read_idx(op_, *other)) == MnistKind::digits) {
      fail(op_, "{} has one split of MNIST and one of Fashion-MNIST; give each set a folder of its own",
           folder.string());
    }
  }

  std::optional<Reading> try_to_read(const fs::path& place) const try {
    return read_any_form(place);
  } catch (const Error&) {
    return std::nullopt;
  }

  Reading read_any_form(const fs::path& place) const {
    if (is_folder(place)) {
      const fs::path images = require_file(op_, place, idx_images_name(split_), "[.gz]");
      const fs::path labels = require_file(op_, place, idx_labels_name(split_), "[.gz]");
      LabelledImages arrays;
      read_each(2, [&](int64_t i) {
        (i == 0 ? arrays.images : arrays.labels) = read_idx(op_, i == 0 ? images : labels);
      });
      return checked(place, arrays, images.string(), labels.string());
    }
    const io::InputFile file(
        op_, is_file(place) ? place : require_file(op_, place.parent_path(), place.filename(), ""));
    if (io::is_zip(file)) return read_npz(file, place);
    const std::string name = plain_name(place);
    // One table is one split. Giving it for both would test a model on what it was trained on.
    const bool is_test = name.find("test") != std::string::npos || name.find("t10k") != std::string::npos;
    const LabelledImages table = read_mnist_csv(file);
    if (is_test != (split_ == Split::test)) {
      file.refuse("by its name it is the {} split; for the other, give its own file or the folder of both",
                  is_test ? "test" : "training");
    }
    return checked(place, table, place.string(), place.string());
  }

  Reading read_npz(const io::InputFile& file, const fs::path& path) const {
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
    return checked(path, arrays, fmt::format("{} ({})", path.string(), x),
                   fmt::format("{} ({})", path.string(), y));
  }

  Reading checked(const fs::path& place, const LabelledImages& arrays, const std::string& images_name,
                  const std::string& labels_name) const {
    const auto& [images, labels] = arrays;
    if (images.dim() != 3 || images.size(0) == 0 || images.size(1) != mnist_side ||
        images.size(2) != mnist_side)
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
    const std::optional<MnistKind> by_images = kind_of_images(images);
    const std::optional<MnistKind> by_labels = kind_of_labels(labels);
    if (by_images && by_labels && by_images != by_labels) {
      fail(op_, "{} holds {}, but {} labels {}; fetch both from one source", images_name,
           title_of(*by_images), labels_name, title_of(*by_labels));
    }
    const std::optional<MnistKind> by_content = by_images ? by_images : by_labels;
    return {place, arrays, images_name, by_content ? by_content : kind_named_by(place)};
  }

  std::string op_;
  MnistKind kind_;
  Split split_;
  bool download_;
  /// find() must read files to tell the sets apart, and keeps its choice so that read() need not do it again.
  mutable std::optional<Reading> chosen_;
};

std::shared_ptr<const ImageSource> open(MnistKind kind, const fs::path& path, Split split, bool download) {
  const MnistReader reader(kind, split, download);
  return open_set(set_of(kind), reader, path, download);
}

}  // namespace

Mnist::Mnist(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open(MnistKind::digits, path, split, options.download), options.transform) {}

FashionMnist::FashionMnist(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open(MnistKind::fashion, path, split, options.download), options.transform) {}

}  // namespace wick::data
