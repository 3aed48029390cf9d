#include "wick/data/images/image_index.h"

#include <algorithm>
#include <unordered_map>

#include "wick/data/images/folder_tree.h"
#include "wick/data/images/packed_files.h"

namespace wick::data {

void PathList::enter(const std::string& folder) {
  folders_.push_back({with_slash(folder), std::ssize(names_)});
}

void PathList::add(std::string_view name) {
  name_starts_.push_back(std::ssize(names_));
  names_.append(name).push_back('\0');
}

void PathList::add_path(std::string_view path, const std::string& root) {
  std::string prefix = with_slash(root);
  if (!path.starts_with(prefix)) prefix.clear();
  if (folders_.empty() || folders_.back().prefix != prefix) enter(prefix);
  add(path.substr(prefix.size()));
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
  return std::prev(after)->prefix + &names_[start];
}

ImageFile PathList::open(const std::string& op, int64_t index) const {
  return packed_ ? packed_->open(op, (*this)[index]) : ImageFile(op, (*this)[index]);
}

std::vector<int64_t> ImageIndex::classes_of(int64_t file) const {
  return label_sets.empty() ? std::vector{labels[file]} : label_sets[labels[file]];
}

void ImageIndex::relabel(const std::vector<std::string>& given) {
  std::unordered_map<std::string_view, int64_t> places;
  for (const std::string& name : given) {
    if (!places.emplace(name, std::ssize(places)).second)
      fail(op, "the option classes has \"{}\" twice", name);
  }
  std::vector<int64_t> place_of;
  for (const std::string& name : classes) place_of.push_back(places.contains(name) ? places.at(name) : -1);
  for (int64_t i = 0; i < paths.size(); ++i) {
    for (const int64_t label : classes_of(i)) {
      if (place_of[label] >= 0) continue;
      fail(op, "{}: its label {} is not among the classes of training ({}); correct it, or remove the image",
           paths[i], io::quote(classes[label]), listed(given));
    }
  }
  for (std::vector<int64_t>& set : label_sets) {
    for (int64_t& label : set) label = place_of[label];
    std::erase(set, -1);
    std::ranges::sort(set);
  }
  if (label_sets.empty()) {
    for (int64_t& label : labels) label = place_of[label];
  }
  classes = given;
}

void ImageIndex::make_multilabel() {
  if (!label_sets.empty()) return;
  for (int64_t label = 0; label < std::ssize(classes); ++label) label_sets.push_back({label});
}

}  // namespace wick::data
