#include "wick/cli/check_photos.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "wick/cli/find_copies.h"
#include "wick/cli/text.h"
#include "wick/data/images/check_files.h"
#include "wick/data/images/image_files.h"
#include "wick/data/labels/find_images.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

std::string range_of(const std::set<int64_t>& values) {
  return values.size() == 1 ? std::to_string(*values.begin())
                            : fmt::format("{} to {}", *values.begin(), *values.rbegin());
}

/// Counts the good images, takes their digests, and reports the others in their order.
SplitCounts check_images(DigestedSplit& split, Findings& findings) {
  const data::ImageIndex& photos = split.images;
  split.digests.resize(photos.paths.size());
  const auto digest = [&](int64_t i, data::ImageFile& file, const data::DecodedImage& image) {
    split.digests[i] = digest_of(file, image);
  };
  // With a white level, a bad scale cannot hide the bad files.
  const data::CheckedFiles files =
      data::open_files(photos, {.skip_bad_images = true, .white_level = UINT16_MAX}, digest);
  for (const auto& [path, why] : files.skipped) findings.problem(path.string() + ": " + why);
  SplitCounts counts{split.name};
  std::set<int64_t> heights;
  std::set<int64_t> widths;
  for (int64_t i = 0; const data::StoredSize sides : files.sides) {
    for (const int64_t label : photos.classes_of(i++))
      counts.images_of_class[photos.classes[label]] += sides.height > 0 ? 1 : 0;
    if (sides.height == 0) continue;
    ++counts.images;
    heights.insert(sides.upright().height);
    widths.insert(sides.upright().width);
  }
  if (heights.empty()) return counts;

  // Only the set itself counts the ignored files and the EXIF rotations, and finds the white level.
  Names filled;
  for (const auto& [name, count] : counts.images_of_class) filled.push_back(name);
  data::ImageIndex used = photos;
  used.relabel(filled);
  try {
    print(data::open_index(std::move(used), {.skip_bad_images = !files.skipped.empty()})->describe());
  } catch (const Error& error) {
    findings.problem(reason(error));
  }
  print(fmt::format("  {} pixels high and {} wide", range_of(heights), range_of(widths)));
  return counts;
}

bool lies_in(const fs::path& inner, const fs::path& outer) {
  const fs::path way = inner.lexically_relative(outer);
  return !way.empty() && *way.begin() != "..";
}

using FoundSplits = std::vector<data::FoundSplit>;

std::string name_of(const data::FoundSplit& split, const data::FoundImages& found) {
  if (split.role != data::Role::train) return split.role == data::Role::val ? "val" : "test";
  return found.splits.size() == 1 && (split.folder == nullptr || split.folder == found.tree.get()) ? "images"
                                                                                                   : "train";
}

bool holds_a_split(const data::Folder& folder, const FoundSplits& splits) {
  return std::ranges::any_of(splits, [&](const data::FoundSplit& split) {
    return split.folder != nullptr ? lies_in(split.folder->path(), folder.path())
                                   : data::split_name(folder.name()).role == split.role;
  });
}

/// Notes the folders that lie beside the way from `folder` down to each split.
void note_ignored(const data::Folder& folder, const FoundSplits& splits) {
  if (std::ranges::count(splits, &folder, &data::FoundSplit::folder) > 0) return;
  const auto leads_on = [&](const data::FoundSplit& split) {
    return split.folder != nullptr && lies_in(split.folder->path(), folder.path());
  };
  if (std::ranges::none_of(splits, leads_on)) return;
  for (const data::Folder& inner : folder.contents().folders) {
    if (holds_a_split(inner, splits)) {
      note_ignored(inner, splits);
    } else {
      print(fmt::format("note: {} {}, and is ignored", inner.name(),
                        inner.contents().folders.empty() ? "has no class folders" : "is no split"));
    }
  }
}

void print_layout(const data::FoundImages& found) {
  if (!found.layout.empty()) return print(found.layout);
  const data::Folder& root = *found.tree;
  Names places;
  for (const data::FoundSplit& split : found.splits)
    places.push_back(split.folder != nullptr
                         ? fs::path(split.folder->path()).lexically_relative(root.path()).string()
                         : name_of(split, found));
  if (places != Names{"."}) {
    print(fmt::format("An image folder with {} {}", places.size() > 1 ? "the splits" : "its classes in",
                      joined(places)));
  } else {
    print(root.filled().empty() ? "Not MNIST, Fashion-MNIST, CIFAR or an image folder" : "An image folder");
  }
  note_ignored(root, found.splits);
}

/// The training split takes its classes from its folders, and refuses an empty one.
std::optional<data::ImageIndex> open_split(const data::FoundSplit& split, const FoundSplits& splits,
                                           Findings& findings) {
  bool has_failed = false;
  const auto attempt = [&](const Names& classes) -> std::optional<data::ImageIndex> {
    try {
      return split.index(classes);
    } catch (const Error& error) {
      if (!std::exchange(has_failed, true)) findings.problem(reason(error));
      return std::nullopt;
    }
  };
  if (split.folder == nullptr) return attempt({});
  if (split.role == data::Role::train) {
    if (auto photos = attempt({})) return photos;
  }
  // With every folder named as a class, empty ones are allowed.
  Names folders;
  for (const data::Folder& folder : split.folder->contents().folders) {
    if (!holds_a_split(folder, splits)) folders.push_back(folder.name());
  }
  return attempt(folders);
}

Names missing_from(const SplitCounts& split, const SplitCounts& other) {
  Names names;
  for (const auto& [name, count] : other.images_of_class) {
    if (!split.images_of_class.contains(name)) names.push_back(name);
  }
  return names;
}

void compare_classes(const SplitCounts& train, const SplitCounts& other, Findings& findings) {
  if (const Names extra = missing_from(train, other); !extra.empty())
    findings.problem(fmt::format("{} has classes that {} lacks: {}", other.name, train.name, joined(extra)));
  if (const Names lacking = missing_from(other, train); !lacking.empty())
    print(fmt::format("note: {} has no images of {}", other.name, joined(lacking)));
}

}  // namespace

bool holds_photos(const fs::path& root) try {
  const data::Folder folder("check", root, {});
  return folder.contents().image_count > 0 || !folder.filled().empty() ||
         !data::find_images(root, {}).layout.empty();
} catch (const Error&) {
  return false;
}

void check_photos(const fs::path& root, const data::OpenImagesOptions& options, Findings& findings) {
  data::FoundImages found;
  try {
    found = data::find_images(root, options);
  } catch (const Error& error) {
    return findings.problem(reason(error));
  }
  print_layout(found);

  std::vector<DigestedSplit> digested;
  std::vector<SplitCounts> checked;
  std::set<std::string> classes;
  for (const data::FoundSplit& split : found.splits) {
    std::optional<data::ImageIndex> photos = open_split(split, found.splits, findings);
    if (!photos) continue;
    digested.push_back({name_of(split, found), *std::move(photos), {}});
    const SplitCounts counts = check_images(digested.back(), findings);
    if (split.role == data::Role::train && counts.images_of_class.size() == 1)
      print("note: there is one class, but training needs two");
    if (!checked.empty() && checked[0].name == "train") compare_classes(checked[0], counts, findings);
    for (const auto& [name, count] : counts.images_of_class) classes.insert(name);
    checked.push_back(counts);
  }
  report_copies(digested, findings);
  print_counts(checked, {classes.begin(), classes.end()});
}

}  // namespace wick::cli
