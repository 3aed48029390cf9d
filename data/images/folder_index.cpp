#include "wick/data/images/folder_index.h"

#include <dirent.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <memory>
#include <span>

#include "wick/tensor/check.h"
#include "wick/tensor/io/descriptor.h"
#include "wick/tensor/io/utf8.h"

namespace wick::data {

void PathList::enter(std::string folder) { folders_.push_back({std::move(folder), std::ssize(names_)}); }

void PathList::add(std::string_view name) {
  name_starts_.push_back(std::ssize(names_));
  names_.append(name).push_back('\0');
}

void PathList::remove(const std::vector<int64_t>& indices) {
  for (const int64_t index : indices) name_starts_[index] = -1;
  std::erase(name_starts_, -1);
}

void PathList::shrink_to_fit() {
  folders_.shrink_to_fit();
  names_.shrink_to_fit();
  name_starts_.shrink_to_fit();
}

std::string PathList::operator[](int64_t index) const {
  const int64_t start = name_starts_[index];
  const auto after = std::ranges::upper_bound(folders_, start, {}, &Folder::first_name_start);
  return std::prev(after)->path + '/' + &names_[start];
}

namespace {

constexpr std::string_view op = "ImageFolder";

/// torchvision's, so that both see the same samples.
constexpr std::string_view extensions[] = {".jpg", ".jpeg", ".png",  ".ppm", ".bmp",
                                           ".pgm", ".tif",  ".tiff", ".webp"};
/// What systems leave in folders, besides hidden files.
constexpr std::string_view litter[] = {"__macosx",     "thumbs.db", "desktop.ini",
                                       "$recycle.bin", "@eadir",    "lost+found"};
constexpr std::string_view splits[] = {"train", "training", "test", "testing", "val", "valid", "validation"};

bool is_among(std::string_view name, std::span<const std::string_view> lower_case) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::any_of(
      lower_case, [&](std::string_view other) { return std::ranges::equal(name, other, {}, lower); });
}

bool has_image_extension(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos && is_among(name.substr(dot), extensions);
}

/// Takes a character off the front as Python decodes a file's name: a byte that is not UTF-8 becomes a
/// lone surrogate.
char32_t take_as_python(std::string_view& text) {
  const char32_t surrogate = 0xDC00 + static_cast<uint8_t>(text.front());
  return io::take_character(text).value_or(surrogate);
}

bool before_in_python(std::string_view a, std::string_view b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (in_a != a.end() && in_b != b.end() && ((*in_a | *in_b) & 0x80) == 0) return *in_a < *in_b;
  while (!a.empty() && !b.empty()) {
    const char32_t from_a = take_as_python(a);
    const char32_t from_b = take_as_python(b);
    if (from_a != from_b) return from_a < from_b;
  }
  return !b.empty();
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 10;
  return fmt::format("{}{}", fmt::join(std::span(names).first(std::min(names.size(), most)), ", "),
                     names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

std::string joined(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

/// The sorted names in one folder.
struct Listing {
  std::string path;
  std::vector<std::string> folders{};
  std::vector<std::string> images{};
};

class Indexer {
 public:
  Indexer(const std::filesystem::path& root, const std::vector<std::string>& classes)
      : root_(root), has_given_classes_(!classes.empty()) {
    index_.classes = classes;
    for (const std::string& name : classes) {
      if (!labels_.emplace(name, std::ssize(labels_)).second)
        fail(op, "the option classes has \"{}\" twice", name);
    }
  }

  FolderIndex run() && {
    std::error_code error;
    for (auto above = std::filesystem::canonical(root_, error); above.has_relative_path();)
      ancestors_.push_back(identity(above = above.parent_path()));
    ancestors_.push_back(identity(root_));

    const Listing top = list(root_);
    for (const std::string& name : top.images) ignore(root_, name);
    for (const std::string& name : top.folders) add_class(name);
    check_level(top);
    check_classes();
    index_.paths.shrink_to_fit();
    return std::move(index_);
  }

 private:
  using Identity = std::pair<dev_t, ino_t>;

  [[noreturn]] static void refuse_folder(const std::string& path) {
    const std::string reason = io::system_reason();
    fail(op, "{}: {}", path, reason);
  }

  static Identity identity(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) refuse_folder(path);
    return {status.st_dev, status.st_ino};
  }

  void ignore(const std::string& folder, std::string_view name) {
    ++index_.ignored;
    std::string path = joined(folder, name);
    // The least, since a folder lists its names in no set order.
    if (index_.ignored_example.empty() || path < index_.ignored_example)
      index_.ignored_example = std::move(path);
  }

  Listing list(const std::string& path) {
    struct Close {
      void operator()(DIR* stream) const { closedir(stream); }
    };
    const std::unique_ptr<DIR, Close> stream(opendir(path.c_str()));
    if (stream == nullptr) refuse_folder(path);
    Listing listing{path};
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      if (entry->d_name != std::string_view(".") && entry->d_name != std::string_view(".."))
        sort_out(*entry, dirfd(stream.get()), listing);
    }
    if (errno != 0) refuse_folder(path);
    std::ranges::sort(listing.folders, before_in_python);
    std::ranges::sort(listing.images, before_in_python);
    return listing;
  }

  void sort_out(const dirent& entry, int folder, Listing& listing) {
    const std::string_view name = entry.d_name;
    struct stat status{};
    if (name.starts_with('.') || is_among(name, litter)) {
      ++index_.ignored;
    } else if (entry.d_type != DT_REG && fstatat(folder, entry.d_name, &status, 0) == 0 &&
               S_ISDIR(status.st_mode)) {
      const bool is_loop = std::ranges::count(ancestors_, Identity{status.st_dev, status.st_ino}) > 0;
      if (is_loop) return ignore(listing.path, name);
      listing.folders.emplace_back(name);
    } else if (has_image_extension(name)) {
      listing.images.emplace_back(name);
    } else {
      ignore(listing.path, name);
    }
  }

  void walk(const std::string& path, std::vector<Listing>& listings) {
    ancestors_.push_back(identity(path));
    Listing listing = list(path);
    for (const std::string& name : listing.folders) walk(joined(path, name), listings);
    if (!listing.images.empty()) listings.push_back(std::move(listing));
    ancestors_.pop_back();
  }

  void add_class(const std::string& name) {
    std::vector<Listing> listings;
    walk(joined(root_, name), listings);
    if (listings.empty()) return empty_.push_back(name);
    filled_.push_back(name);
    if (!has_given_classes_) {
      labels_.emplace(name, std::ssize(labels_));
      index_.classes.push_back(name);
    }
    if (!labels_.contains(name)) return unknown_.push_back(name);

    // Whole paths are sorted, so "a b" comes between "a" and "a/c".
    std::ranges::sort(listings, before_in_python, &Listing::path);
    for (Listing& listing : listings) {
      index_.paths.enter(std::move(listing.path));
      for (const std::string& image : listing.images) index_.paths.add(image);
    }
    index_.labels.resize(index_.paths.size(), labels_.at(name));
  }

  void check_level(const Listing& top) const {
    if (filled_.empty() && !top.images.empty()) {
      fail(op,
           "{}: the path is one level off: it holds images, such as {}, but no class folders of them; give "
           "its parent, or put the images in one folder for each class",
           root_, top.images[0]);
    }
    const bool holds_splits = !filled_.empty() && std::ranges::all_of(filled_, [](const std::string& name) {
      return is_among(name, splits);
    });
    if (holds_splits && (!has_given_classes_ || !unknown_.empty())) {
      fail(
          op,
          "{}: the path is one level off: its folders ({}) are parts of a data set, not classes; give one of "
          "them, or if they are the classes, name them in the option classes",
          root_, listed(filled_));
    }
  }

  void check_classes() const {
    const std::string sought =
        fmt::format("an image's name ends in one of {}{}", fmt::join(extensions, " "),
                    index_.ignored_example.empty() ? "" : fmt::format(", unlike {}", index_.ignored_example));
    if (filled_.empty()) fail(op, "{}: it has no class folders with images; {}", root_, sought);
    if (!empty_.empty() && !has_given_classes_) {
      fail(op,
           "{}: some class folders have no images ({}); fill or remove them, or name the classes in the "
           "option classes; {}",
           root_, listed(empty_), sought);
    }
    if (!unknown_.empty()) {
      fail(op, "{}: some folders ({}) are not among the classes given ({}); rename or remove them", root_,
           listed(unknown_), listed(index_.classes));
    }
  }

  std::string root_;
  bool has_given_classes_;
  std::map<std::string, int64_t> labels_;
  /// The folders that hold the one being listed. A link to one of them would never end.
  std::vector<Identity> ancestors_;
  /// The root's folders that have images, that have none, and that have images but no label.
  std::vector<std::string> filled_, empty_, unknown_;
  FolderIndex index_;
};

}  // namespace

FolderIndex index_folder(const std::filesystem::path& root, const std::vector<std::string>& classes) {
  return Indexer(root, classes).run();
}

}  // namespace wick::data
