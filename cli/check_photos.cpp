#include "wick/cli/check_photos.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "wick/cli/text.h"
#include "wick/data/images/check_files.h"
#include "wick/data/images/folder_index.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// Sorted, and without the hidden ones.
Names folders_in(const fs::path& folder) {
  Names names;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && entry.is_directory(unreadable)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::string range_of(const std::set<int64_t>& values) {
  return values.size() == 1 ? std::to_string(*values.begin())
                            : fmt::format("{} to {}", *values.begin(), *values.rbegin());
}

/// Counts the good images, and reports the others in their order.
SplitCounts check_images(const data::ImageIndex& photos, const fs::path& folder, Findings& findings) {
  // With a white level, a bad scale cannot hide the bad files.
  const data::CheckedFiles files =
      data::open_files(photos, {.skip_bad_images = true, .white_level = UINT16_MAX});
  for (const auto& [path, why] : files.skipped) findings.problem(path.string() + ": " + why);
  SplitCounts counts;
  std::set<int64_t> heights;
  std::set<int64_t> widths;
  for (size_t i = 0; const data::StoredSize sides : files.sides) {
    counts.images_of_class[photos.classes[photos.labels[i++]]] += sides.height > 0 ? 1 : 0;
    if (sides.height == 0) continue;
    heights.insert(sides.upright().height);
    widths.insert(sides.upright().width);
  }
  if (heights.empty()) return counts;

  // Only the set itself counts the ignored files and the EXIF rotations, and finds the white level.
  Names filled;
  for (const auto& [name, count] : counts.images_of_class) filled.push_back(name);
  try {
    print(
        data::ImageFolder(folder, {.classes = filled, .skip_bad_images = !files.skipped.empty()}).describe());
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

struct NamedSplit {
  std::string name;
  fs::path folder;
};
using NamedSplits = std::vector<NamedSplit>;

/// The training split comes first.
NamedSplits splits_of(const fs::path& root) {
  const data::Splits found = data::find_splits(root);
  NamedSplits splits{{"train", found.train}};
  if (found.val) splits.push_back({"val", *found.val});
  if (found.test) splits.push_back({"test", *found.test});
  if (splits.size() == 1 && found.train == root) splits[0].name = "images";
  return splits;
}

bool holds_a_split(const fs::path& folder, const NamedSplits& splits) {
  return std::ranges::any_of(splits, [&](const NamedSplit& split) { return lies_in(split.folder, folder); });
}

/// Notes the folders that lie beside the way from `folder` down to each split.
void note_ignored(const fs::path& folder, const NamedSplits& splits) {
  if (std::ranges::count(splits, folder, &NamedSplit::folder) > 0) return;
  for (const std::string& name : folders_in(folder)) {
    if (holds_a_split(folder / name, splits)) {
      note_ignored(folder / name, splits);
    } else {
      const bool is_flat = folders_in(folder / name).empty();
      print(
          fmt::format("note: {} {}, and is ignored", name, is_flat ? "has no class folders" : "is no split"));
    }
  }
}

/// `splits[0]` trains, so it takes its classes from the folders, and refuses an empty one.
std::optional<data::ImageIndex> open_split(const NamedSplit& split, const NamedSplits& splits,
                                           Findings& findings) {
  bool has_failed = false;
  const auto attempt = [&](const Names& classes) -> std::optional<data::ImageIndex> {
    try {
      return data::index_folder(data::Folder("check", split.folder, {}), classes);
    } catch (const Error& error) {
      if (!std::exchange(has_failed, true)) findings.problem(reason(error));
      return std::nullopt;
    }
  };
  if (&split == splits.data()) {
    if (auto photos = attempt({})) return photos;
  }
  // With every folder named as a class, empty ones are allowed.
  Names folders = folders_in(split.folder);
  std::erase_if(folders, [&](const std::string& name) { return holds_a_split(split.folder / name, splits); });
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
  return data::index_folder(data::Folder("check", root, {}), folders_in(root)).paths.size() > 0;
} catch (const Error&) {
  return false;
}

void check_photos(const fs::path& root, Findings& findings) {
  NamedSplits splits;
  try {
    splits = splits_of(root);
  } catch (const Error& error) {
    return findings.problem(reason(error));
  }
  if (splits.size() > 1 || splits[0].folder != root) {
    Names places;
    for (const NamedSplit& split : splits) places.push_back(split.folder.lexically_relative(root));
    print(fmt::format("An image folder with {} {}", splits.size() > 1 ? "the splits" : "its classes in",
                      joined(places)));
  } else {
    print(holds_photos(root) ? "An image folder" : "Not MNIST, Fashion-MNIST, CIFAR or an image folder");
  }
  note_ignored(root, splits);

  std::vector<SplitCounts> checked;
  std::set<std::string> classes;
  for (const NamedSplit& split : splits) {
    const std::optional<data::ImageIndex> photos = open_split(split, splits, findings);
    if (!photos) continue;
    SplitCounts counts = check_images(*photos, split.folder, findings);
    counts.name = split.name;
    if (&split == splits.data() && counts.images_of_class.size() == 1)
      print("note: there is one class, but training needs two");
    if (!checked.empty() && checked[0].name == splits[0].name) compare_classes(checked[0], counts, findings);
    for (const auto& [found, count] : counts.images_of_class) classes.insert(found);
    checked.push_back(counts);
  }
  print_counts(checked, {classes.begin(), classes.end()});
}

}  // namespace wick::cli
