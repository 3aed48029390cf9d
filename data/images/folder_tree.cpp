#include "wick/data/images/folder_tree.h"

#include <dirent.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "wick/base/descriptor.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/images/packed_files.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// Whether the file is hidden, or is something that systems leave in folders.
bool is_litter(std::string_view name) {
  constexpr std::string_view litter[] = {"__macosx",     "thumbs.db", "desktop.ini",
                                         "$recycle.bin", "@eadir",    "lost+found"};
  return name.starts_with('.') || std::ranges::count(litter, io::lower_case(name)) > 0;
}

/// Takes a character off the front as Python decodes a file's name: a byte that is not UTF-8 becomes a
/// lone surrogate.
char32_t take_as_python(std::string_view& text) {
  const char32_t surrogate = 0xDC00 + static_cast<uint8_t>(text.front());
  return io::take_character(text).value_or(surrogate);
}

std::string_view stem_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

/// Whether the file annotates an image, as a.txt does a.jpg. Opening each would double the time to open a
/// set.
bool is_annotation(std::string_view name, const std::vector<std::string_view>& image_stems) {
  constexpr std::string_view endings[] = {".txt", ".xml", ".json", ".cls"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return has_ending(name, ending); }) &&
         std::ranges::binary_search(image_stems, stem_of(name));
}

bool is_image_inside(const Folder& folder, std::string_view name) try {
  const std::string path = folder.path_of(name);
  return has_image_content(folder.packed() ? folder.packed()->open({}, path) : ImageFile({}, path));
} catch (const Error&) {
  // Neither its name nor anything else speaks for a broken link or a pipe.
  return false;
}

enum class Kind : uint8_t { other, annotation, image };

/// What each of the `files` in `folder` is. `images` are those known by name.
std::vector<Kind> tell_by_content(std::span<const std::string> files, const Folder& folder,
                                  const std::vector<std::string_view>& images) {
  constexpr int64_t cost_of_opening = 2000;
  if (files.empty()) return {};
  std::vector<std::string_view> stems;
  stems.reserve(images.size());
  for (const std::string_view name : images) stems.push_back(stem_of(name));
  std::ranges::sort(stems);
  std::vector<Kind> kinds(files.size(), Kind::annotation);
  std::vector<int64_t> unknown;
  for (int64_t i = 0; i < std::ssize(files); ++i) {
    if (!is_annotation(files[i], stems)) unknown.push_back(i);
  }
  cpu::parallel_for(std::ssize(unknown), cost_of_opening, [&](int64_t begin, int64_t end) {
    for (const int64_t i : std::span(unknown).subspan(begin, end - begin))
      kinds[i] = folder.extensions().empty() && is_image_inside(folder, files[i]) ? Kind::image : Kind::other;
  });
  return kinds;
}

void append_sorted(std::vector<std::string_view> names, std::string& buffer) {
  std::ranges::sort(names, before_in_python);
  for (const std::string_view name : names) buffer.append(name).push_back('\0');
  buffer.shrink_to_fit();
}

std::vector<std::string_view> names_in_buffer(std::string_view buffer) {
  std::vector<std::string_view> names;
  for (; !buffer.empty(); buffer.remove_prefix(names.back().size() + 1))
    names.push_back(buffer.substr(0, buffer.find('\0')));
  return names;
}

void add_other(std::string_view name, Folder::Contents& contents) {
  ++contents.others;
  // The least name is kept, since a folder lists its names in no set order.
  if (contents.other_example.empty() || name < contents.other_example) contents.other_example = name;
}

}  // namespace

struct Folder::Rules {
  bool takes_name(std::string_view name) const {
    if (extensions.empty()) return has_image_name(name);
    return std::ranges::any_of(extensions,
                               [&](const std::string& ending) { return has_ending(name, ending); });
  }

  /// Adds the images among the `files` of `folder` to its `contents`, and counts the others.
  void sort_out(std::vector<std::string> files, const Folder& folder, Contents& contents) const {
    const auto unnamed =
        std::ranges::partition(files, [&](const std::string& name) { return takes_name(name); });
    std::vector<std::string_view> images(files.begin(), unnamed.begin());
    const std::vector<Kind> kinds = tell_by_content(unnamed, folder, images);
    std::vector<std::string_view> others;
    for (int64_t i = 0; i < std::ssize(unnamed); ++i) {
      if (kinds[i] != Kind::annotation) (kinds[i] == Kind::image ? images : others).emplace_back(unnamed[i]);
      if (kinds[i] != Kind::image) add_other(unnamed[i], contents);
    }
    contents.image_count = std::ssize(images);
    append_sorted(std::move(images), contents.image_names);
    append_sorted(std::move(others), contents.other_names);
  }

  std::string op;
  std::vector<std::string> extensions;
  std::shared_ptr<const PackedFiles> packed;
};

Folder::Folder(std::string_view op, const std::filesystem::path& root,
               const std::vector<std::string>& extensions, std::shared_ptr<const PackedFiles> packed)
    : rules_(std::make_shared<const Rules>(Rules{std::string(op), extensions, std::move(packed)})),
      path_(root) {
  const auto identity = [&](const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) refuse(path);
    return Identity{status.st_dev, status.st_ino};
  };
  ancestors_.push_back(identity(path_));
  std::error_code error;
  std::filesystem::path above = std::filesystem::canonical(root, error);
  name_ = above.filename();
  if (rules_->packed) name_.resize(without_archive_ending(name_).size());
  while (above.has_relative_path()) ancestors_.push_back(identity(above = above.parent_path()));
}

Folder::Folder(const Folder& parent, std::string name, Identity identity)
    : rules_(parent.rules_),
      path_(parent.path_of(name)),
      name_(std::move(name)),
      ancestors_(parent.ancestors_) {
  ancestors_.push_back(identity);
  if (rules_->packed) name_.resize(without_archive_ending(name_).size());
}

std::string_view Folder::op() const { return rules_->op; }

const std::vector<std::string>& Folder::extensions() const { return rules_->extensions; }

const std::shared_ptr<const PackedFiles>& Folder::packed() const { return rules_->packed; }

std::string Folder::path_of(std::string_view entry) const {
  return fmt::format("{}{}{}", path_, path_.ends_with('/') ? "" : "/", entry);
}

const Folder::Contents& Folder::contents() const {
  if (contents_ == nullptr) contents_ = std::make_unique<Contents>(list());
  return *contents_;
}

std::vector<std::string_view> Folder::images() const { return names_in_buffer(contents().image_names); }

std::vector<std::string_view> Folder::other_files() const { return names_in_buffer(contents().other_names); }

std::vector<const Folder*> Folder::filled() const {
  std::vector<const Folder*> folders;
  for (const Folder& folder : contents().folders) {
    if (folder.has_images()) folders.push_back(&folder);
  }
  return folders;
}

bool Folder::has_images() const {
  return contents().image_count > 0 || std::ranges::any_of(contents().folders, &Folder::has_images);
}

void Folder::refuse(const std::string& path) const {
  const std::string reason = io::system_reason();
  fail(op(), "{}: {}", path, reason);
}

Folder::Contents Folder::list() const {
  Contents contents;
  std::vector<std::string> files = rules_->packed ? list_packed(contents) : list_disk(contents);
  std::ranges::sort(contents.folders, before_in_python, &Folder::name);
  rules_->sort_out(std::move(files), *this, contents);
  return contents;
}

std::vector<std::string> Folder::list_packed(Contents& contents) const {
  PackedFiles::Listing listing = rules_->packed->list(path_);
  contents.others = static_cast<int64_t>(std::erase_if(listing.folders, is_litter) +
                                         std::erase_if(listing.files, is_litter));
  for (std::string& name : listing.folders) contents.folders.push_back(Folder(*this, std::move(name), {}));
  return std::move(listing.files);
}

std::vector<std::string> Folder::list_disk(Contents& contents) const {
  struct Close {
    void operator()(DIR* stream) const { closedir(stream); }
  };
  const std::unique_ptr<DIR, Close> stream(opendir(path_.c_str()));
  if (stream == nullptr) refuse(path_);
  std::vector<std::string> files;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    struct stat status{};
    if (is_litter(name)) {
      contents.others += name == "." || name == ".." ? 0 : 1;
    } else if (entry->d_type == DT_REG || fstatat(dirfd(stream.get()), entry->d_name, &status, 0) != 0 ||
               !S_ISDIR(status.st_mode)) {
      files.emplace_back(name);
    } else if (const Identity identity{status.st_dev, status.st_ino};
               std::ranges::count(ancestors_, identity) > 0) {
      add_other(name, contents);
    } else {
      contents.folders.push_back(Folder(*this, std::string(name), identity));
    }
  }
  if (errno != 0) refuse(path_);
  return files;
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

std::vector<std::string> names_of(const std::vector<const Folder*>& folders) {
  std::vector<std::string> names;
  names.reserve(folders.size());
  for (const Folder* folder : folders) names.push_back(folder->name());
  return names;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 10;
  return fmt::format("{}{}", fmt::join(std::span(names).first(std::min(names.size(), most)), ", "),
                     names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

}  // namespace wick::data
