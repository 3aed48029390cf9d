#include "wick/data/labels/image_lookup.h"

#include <algorithm>
#include <span>

#include "wick/base/text.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/images/image_index.h"
#include "wick/data/labels/composed.h"

namespace wick::data {
namespace {

void add_places(const Folder& folder, Role role, std::vector<ImagePlace>& places) {
  if (folder.contents().image_count > 0) places.push_back({&folder, role});
  const std::vector<const Folder*> filled = folder.filled();
  const auto count = [&](Role wanted) {
    return std::ranges::count(filled, wanted,
                              [](const Folder* inner) { return split_name(inner->name()).role; });
  };
  // A name such as "valid" or "test_tube" could be a class, so the others must bear it out.
  const bool are_splits = count(Role::train) > 0 && count(Role::val) + count(Role::test) > 0;
  for (const Folder* inner : filled) {
    const SplitName name = split_name(inner->name());
    const bool is_split = role == Role::none && (are_splits || name.when_loose != WhenLoose::a_class);
    add_places(*inner, is_split ? name.role : role, places);
  }
}

std::string loosely(std::string_view name) { return io::lower_case(composed(name)); }

size_t hash_of_stem(std::string_view name) { return std::hash<std::string>()(loosely(image_stem(name))); }

/// It is 0 if `listed` does not mean the file called `name`.
int fit(std::string_view listed, std::string_view name) {
  if (listed == name) return 3;
  if (listed == image_stem(name)) return 2;
  const std::string loose = loosely(listed);
  return loose == loosely(name) || loose == loosely(image_stem(name)) ? 1 : 0;
}

std::string_view after_first_folder(std::string_view path) {
  const size_t slash = path.find('/');
  return slash == std::string_view::npos ? std::string_view() : path.substr(slash + 1);
}

}  // namespace

std::vector<ImagePlace> image_places(const Folder& root) {
  std::vector<ImagePlace> places;
  add_places(root, Role::none, places);
  return places;
}

std::string_view image_stem(std::string_view name) {
  return has_image_name(name) ? name.substr(0, name.rfind('.')) : name;
}

ImageLookup::ImageLookup(const Folder& root, std::vector<ImagePlace> places)
    : is_packed_(root.packed() != nullptr),
      whole_root_(with_slash(std::filesystem::absolute(root.path()).lexically_normal())),
      places_(std::move(places)) {
  const size_t root_length = with_slash(root.path()).size();
  for (int64_t place = 0; place < std::ssize(places_); ++place) {
    const Folder& folder = *places_[place].folder;
    for (const std::string_view name : folder.images())
      entries_.push_back({hash_of_stem(name), place, name.data()});
    std::string_view path = paths_.emplace_back(
        composed(std::string_view(folder.path()).substr(std::min(root_length, folder.path().size()))));
    by_path_[path].push_back(place);
    for (; !path.empty(); path = after_first_folder(path)) by_ending_[path].push_back(place);
  }
  std::ranges::stable_sort(entries_, {}, &Entry::stem_hash);
}

std::vector<int64_t> ImageLookup::find(std::string_view listed, const std::filesystem::path& base) {
  std::string path(listed);
  std::ranges::replace(path, '\\', '/');
  if (path.find("./") != std::string::npos || path.find("//") != std::string::npos)
    path = std::filesystem::path(path).lexically_normal();
  if (is_packed_ || !(path.starts_with('/') || path.starts_with("../"))) return find_inside(path);

  const std::string whole = std::filesystem::absolute(base / path).lexically_normal();
  if (whole.starts_with(whole_root_)) return find_inside(std::string_view(whole).substr(whole_root_.size()));
  if (const auto known = outside_numbers_.find(whole); known != outside_numbers_.end())
    return {known->second};
  // A path that leads nowhere was written where the set lay before.
  if (std::error_code absent; !std::filesystem::is_regular_file(whole, absent)) return find_inside(path);
  const int64_t image = size();
  outside_numbers_[outside_.emplace_back(whole)] = image;
  return {image};
}

const std::vector<int64_t>& ImageLookup::places_like(std::string_view folder) const {
  static const std::vector<int64_t> none;
  if (const auto found = by_ending_.find(folder); found != by_ending_.end()) return found->second;
  while (!folder.empty()) {
    folder = after_first_folder(folder);
    if (const auto found = by_path_.find(folder); found != by_path_.end()) return found->second;
  }
  return none;
}

std::vector<int64_t> ImageLookup::find_inside(std::string_view listed) const {
  const size_t slash = listed.rfind('/');
  const std::string_view name = listed.substr(slash + 1);
  const std::span<const Entry> namesakes =
      std::ranges::equal_range(entries_, hash_of_stem(name), {}, &Entry::stem_hash);
  std::vector<int64_t> best;
  int best_fit = 1;
  const auto consider = [&](const Entry& entry) {
    const int own_fit = fit(name, entry.name);
    if (own_fit > best_fit) best.clear();
    if (own_fit >= best_fit) best.push_back(&entry - entries_.data());
    best_fit = std::max(best_fit, own_fit);
  };
  if (slash == std::string_view::npos) {
    std::ranges::for_each(namesakes, consider);
    return best;
  }
  // Thousands of folders may have a file of this name, or end in this way, so the shorter list leads.
  const std::vector<int64_t>& places = places_like(composed(listed.substr(0, slash)));
  if (places.size() < namesakes.size()) {
    for (const int64_t place : places)
      std::ranges::for_each(std::ranges::equal_range(namesakes, place, {}, &Entry::place), consider);
  } else {
    for (const Entry& entry : namesakes) {
      if (std::ranges::binary_search(places, entry.place)) consider(entry);
    }
  }
  return best;
}

std::string ImageLookup::path(int64_t image) const {
  const ImagePlace* const inside = place(image);
  return inside != nullptr ? inside->folder->path_of(entries_[image].name)
                           : outside_[image - entries_.size()];
}

const ImagePlace* ImageLookup::place(int64_t image) const {
  return image < std::ssize(entries_) ? &places_[entries_[image].place] : nullptr;
}

}  // namespace wick::data
