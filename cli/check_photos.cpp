#include "wick/cli/check_photos.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "wick/cli/text.h"
#include "wick/data/image_folder.h"
#include "wick/data/read_image.h"
#include "wick/tensor/error.h"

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

/// With every folder as a class, it opens a set that has empty ones. A white level spares it the search for
/// one.
data::ImageFolder open_leniently(const fs::path& folder, Names classes) {
  return data::ImageFolder(folder,
                           {.classes = std::move(classes), .check_files = false, .white_level = UINT16_MAX});
}

struct Range {
  void add(int64_t value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  std::string text() const {
    return least == most ? std::to_string(least) : fmt::format("{} to {}", least, most);
  }

  int64_t least = INT64_MAX;
  int64_t most = 0;
};

/// What decoding one file showed.
struct Outcome {
  int64_t height = 0;
  int64_t width = 0;
  std::string fault{};
};

/// No thread waits for another before the end, since waiting is slow where other jobs share the cores.
std::vector<Outcome> decode_all(const data::ImageFolder& photos) {
  std::vector<Outcome> outcomes(photos.size());
#pragma omp parallel for schedule(dynamic) num_threads(get_num_threads())
  for (int64_t i = 0; i < photos.size(); ++i) {
    try {
      const Tensor image = data::read_image(photos.path(i), {.white_level = photos.white_level()});
      outcomes[i] = {image.size(1), image.size(2)};
    } catch (const std::exception& error) {
      outcomes[i].fault = reason(error);
    }
  }
  return outcomes;
}

/// Counts the good images, and reports the others in their order.
SplitCounts check_images(const data::ImageFolder& photos, const fs::path& folder, Findings& findings) {
  const std::vector<int64_t> labels = photos.targets().to_vector<int64_t>();
  SplitCounts counts;
  Range heights;
  Range widths;
  int64_t good = 0;
  for (size_t i = 0; const Outcome& outcome : decode_all(photos)) {
    counts.images_of_class[photos.classes()[labels[i++]]] += outcome.fault.empty() ? 1 : 0;
    if (outcome.fault.empty()) {
      ++good;
      heights.add(outcome.height);
      widths.add(outcome.width);
    } else {
      findings.problem(outcome.fault);
    }
  }
  if (good == 0) return counts;

  // Only the set's own survey counts the ignored files and the EXIF rotations, and finds the white level.
  Names filled;
  for (const auto& [name, count] : counts.images_of_class) filled.push_back(name);
  try {
    print(data::ImageFolder(folder, {.classes = filled, .skip_bad_images = good < photos.size()}).describe());
  } catch (const Error& error) {
    findings.problem(reason(error));
  }
  print(fmt::format("  {} pixels high and {} wide", heights.text(), widths.text()));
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
std::optional<data::ImageFolder> open_split(const NamedSplit& split, const NamedSplits& splits,
                                            Findings& findings) {
  bool has_failed = false;
  const auto attempt = [&](Names classes) -> std::optional<data::ImageFolder> {
    try {
      return open_leniently(split.folder, std::move(classes));
    } catch (const Error& error) {
      if (!std::exchange(has_failed, true)) findings.problem(reason(error));
      return std::nullopt;
    }
  };
  if (&split == splits.data()) {
    if (auto photos = attempt({})) return photos;
  }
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

bool holds_photos(const fs::path& root) {
  try {
    return open_leniently(root, folders_in(root)).size() > 0;
  } catch (const Error&) {
    return false;
  }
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
    const std::optional<data::ImageFolder> photos = open_split(split, splits, findings);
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
