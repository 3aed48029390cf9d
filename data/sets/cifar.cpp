#include "wick/data/cifar.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "wick/base/atomic_file.h"
#include "wick/data/sets/cifar_batch.h"
#include "wick/data/sets/find_files.h"
#include "wick/data/sets/set_reader.h"
#include "wick/fetch/archive.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// What a set's files are called. The binary edition, which is the faster to read, comes first.
struct CifarNames {
  Names folders;
  Names archives;
  /// The binary edition adds ".bin" to these.
  Names train;
  Names test;
  std::string meta;
};

class CifarReader final : public SetReader {
 public:
  CifarReader(const StandardSet& set, CifarNames names, Split split)
      : set_(set),
        names_(std::move(names)),
        batches_(split == Split::train ? names_.train : names_.test),
        size_(split == Split::train ? set.train_size : set.test_size) {}

  std::optional<fs::path> find(const fs::path& root) const override {
    Names places = names_.folders;
    places.emplace_back();
    // Windows and Kaggle unpack an archive into a folder of its name.
    for (size_t i = 0; i < names_.archives.size(); ++i)
      places.push_back(names_.archives[i] + "/" + names_.folders[i]);
    for (const fs::path& folder : find_folders(root, places)) {
      const auto is_there = [&](const std::string& batch) { return find_batch(folder, batch).has_value(); };
      if (std::ranges::any_of(names_.train, is_there) || std::ranges::any_of(names_.test, is_there))
        return folder;
    }
    for (const std::string& archive : names_.archives) {
      for (const char* ending : {".tar.gz", ".tgz"}) {
        if (auto file = find_file(root, archive + ending)) return file;
      }
    }
    return std::nullopt;
  }

  std::string sought() const override {
    return fmt::format("{}[.bin], itself or under {}, or else {}.tar.gz", fmt::join(batches_, "[.bin], "),
                       fmt::join(names_.folders, " or "), fmt::join(names_.archives, ".tar.gz or "));
  }

  std::shared_ptr<const ImageSource> read(const fs::path& place) const override {
    const Tensor images = empty({size_, cifar_side, cifar_side, 3}, {.dtype = DType::uint8});
    const Tensor labels = empty({size_}, {.dtype = DType::int64});
    const int64_t count = size_ / std::ssize(batches_);
    const ReadBatch read_batch = [&, pixels = images.data<uint8_t>(), values = labels.data<int64_t>()](
                                     int64_t index, const io::Cursor& file) {
      read_cifar_batch(file, std::ssize(set_.classes), std::span(values + index * count, count),
                       pixels + index * count * cifar_image_bytes);
    };
    is_folder(place) ? read_folder(place, read_batch) : read_archive(place, read_batch);
    return images_in_memory(view::permute(images, {0, 3, 1, 2}), labels, set_.classes, place.string());
  }

  void unpack(const fs::path& file, const fs::path& folder) const override {
    const io::InputFile packed(set_.name, file);
    for (io::Archive archive(packed); archive.next();) {
      // Only known names are unpacked, so that no member decides where it is written.
      const std::string name = fs::path(archive.name()).filename();
      if (name != names_.meta && name != names_.test.front() && std::ranges::count(names_.train, name) == 0)
        continue;
      io::AtomicFile plain(set_.name, folder / name);
      for (io::Cursor content = archive.content(); content.left() > 0;) {
        const std::string piece = content.text(std::min<int64_t>(content.left(), 1 << 20));
        plain.write(piece.data(), std::ssize(piece));
      }
      plain.commit();
    }
  }

 private:
  using ReadBatch = std::function<void(int64_t index, const io::Cursor& file)>;

  static std::optional<fs::path> find_batch(const fs::path& folder, const std::string& batch) {
    const std::optional<fs::path> binary = find_file(folder, batch + ".bin");
    return binary ? binary : find_file(folder, batch);
  }

  void read_folder(const fs::path& folder, const ReadBatch& read_batch) const {
    std::vector<fs::path> paths;
    for (const std::string& batch : batches_) {
      const std::optional<fs::path> path = find_batch(folder, batch);
      paths.push_back(path ? *path : require_file(set_.name, folder, batch, "[.bin]"));
    }
    read_each(std::ssize(paths), [&](int64_t i) {
      const io::InputFile file(set_.name, paths[i]);
      // An HTML page and a Git LFS pointer start like this.
      if (file.head(1) == "<" || file.head(8) == "version ") file.refuse_format("a batch of images");
      read_batch(i, io::Cursor(file));
    });
  }

  void read_archive(const fs::path& path, const ReadBatch& read_batch) const {
    if (batch_index(path) >= 0)
      fail(set_.name, "{}: it is one batch; give the folder that holds it", path.string());
    const io::InputFile file(set_.name, path);
    Names missing = batches_;
    for (io::Archive archive(file); archive.next();) {
      const int64_t index = batch_index(archive.name());
      if (index >= 0 && std::erase(missing, batches_[index]) != 0) read_batch(index, archive.content());
    }
    if (!missing.empty())
      file.refuse("it lacks {}[.bin]; it is another set, or must be fetched again", missing.front());
  }

  /// The index is negative for a file that is no batch of the split.
  int64_t batch_index(const fs::path& file) const {
    const std::string name = plain_name(file);
    for (int64_t i = 0; i < std::ssize(batches_); ++i) {
      if (name == plain_name(batches_[i]) || name == plain_name(batches_[i] + ".bin")) return i;
    }
    return -1;
  }

  const StandardSet& set_;
  CifarNames names_;
  Names batches_;
  int64_t size_;
};

std::shared_ptr<const ImageSource> open_cifar10(const fs::path& path, Split split, bool download) {
  const CifarNames names = {
      .folders = {"cifar-10-batches-bin", "cifar-10-batches-py"},
      .archives = {"cifar-10-binary", "cifar-10-python"},
      .train = {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"},
      .test = {"test_batch"},
      .meta = "batches.meta"};
  return open_set(standard_sets().cifar10, CifarReader(standard_sets().cifar10, names, split), path,
                  download);
}

std::shared_ptr<const ImageSource> open_cifar100(const fs::path& path, Split split, bool download) {
  const CifarNames names = {.folders = {"cifar-100-binary", "cifar-100-python"},
                            .archives = {"cifar-100-binary", "cifar-100-python"},
                            .train = {"train"},
                            .test = {"test"},
                            .meta = "meta"};
  return open_set(standard_sets().cifar100, CifarReader(standard_sets().cifar100, names, split), path,
                  download);
}

}  // namespace

Cifar10::Cifar10(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open_cifar10(path, split, options.download), options.transform) {}

Cifar100::Cifar100(const fs::path& path, Split split, const StandardSetOptions& options)
    : ImageDataset(open_cifar100(path, split, options.download), options.transform) {}

}  // namespace wick::data
