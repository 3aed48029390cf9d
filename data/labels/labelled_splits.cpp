#include "wick/data/labels/labelled_splits.h"

#include <algorithm>
#include <set>

#include "wick/base/numbers.h"

namespace wick::data {
namespace {

/// Numbers are sorted by value, so that the label 10 gets the output 10.
std::vector<std::string> sorted_classes(const std::set<std::string>& names) {
  std::vector<std::string> classes(names.begin(), names.end());
  const auto value = [](const std::string& name) { return parse_number(name); };
  if (std::ranges::all_of(classes, [&](const std::string& name) { return value(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, value);
  return classes;
}

std::set<std::string> labels_in_use(const ImageIndex& index, const CellLabels& cells) {
  std::vector<bool> is_used(cells.labels.size());
  for (const int64_t cell : index.labels) is_used[cell] = true;
  std::set<std::string> names;
  for (size_t cell = 0; cell < is_used.size(); ++cell) {
    if (is_used[cell]) names.insert(cells.labels[cell].begin(), cells.labels[cell].end());
  }
  return names;
}

/// Turns the index's places in `cells` into its classes.
void number_labels(ImageIndex& index, const CellLabels& cells) {
  std::unordered_map<std::string_view, int64_t> numbers;
  for (const std::string& name : index.classes) {
    if (!numbers.emplace(name, std::ssize(numbers)).second)
      fail(index.op, "{}: two classes are called {}", index.labelled_by, io::quote(name));
  }
  std::vector<std::vector<int64_t>> sets;
  for (const std::vector<std::string>& names : cells.labels) {
    std::vector<int64_t>& set = sets.emplace_back();
    // A cell of another split may have a label that this one lacks.
    for (const std::string& name : names) {
      if (numbers.contains(name)) set.push_back(numbers.at(name));
    }
    std::ranges::sort(set);
  }
  if (cells.are_several) {
    index.label_sets = std::move(sets);
  } else {
    for (int64_t& label : index.labels) label = sets[label].front();
  }
}

}  // namespace

LabelledSplits::LabelledSplits(const std::string& root, const std::shared_ptr<const PackedFiles>& packed) {
  for (Split& split : splits_) split.index = {.root = root, .paths = PathList(packed)};
}

LabelledSplits::Split& LabelledSplits::split_of(Role role) {
  return splits_[role == Role::val ? 1 : role == Role::test ? 2 : 0];
}

void LabelledSplits::add(Role role, std::string_view path, const std::string& cell,
                         const std::string& origin) {
  ImageIndex& index = split_of(role).index;
  const auto [place, is_new] = places_.try_emplace(cell, std::ssize(cells_));
  if (is_new) cells_.push_back(cell);
  index.paths.add_path(path, index.root);
  index.labels.push_back(place->second);
  if (index.labelled_by.empty()) index.labelled_by = origin;
}

void LabelledSplits::add_unlabelled(Role role, std::string_view path, const std::string& complaint) {
  add(role, path, "", "");
  if (split_of(role).complaint.empty()) split_of(role).complaint = complaint;
}

void LabelledSplits::ignore(const std::string& path) {
  if (ignored_++ == 0 || path < ignored_example_) ignored_example_ = path;
}

std::vector<FoundSplit> LabelledSplits::finish(const CellLabels& labels,
                                               const std::vector<std::string>& classes) && {
  constexpr int64_t most_lone_labels = 50;
  std::vector<FoundSplit> found;
  for (const Role role : {Role::train, Role::val, Role::test}) {
    auto& [index, complaint] = split_of(role);
    const std::set<std::string> used = labels_in_use(index, labels);
    // A test set whose labels are secret often has -1 for each.
    const bool has_none = used.empty() || (used.size() == 1 && *used.begin() == "-1");
    if (index.labels.empty() || (has_none && role != Role::train)) continue;
    if (!complaint.empty() && (!labels.are_several || used.empty())) fail(index.op, "{}", complaint);
    if (used.empty()) fail(index.op, "{}: no image has a label", index.labelled_by);
    if (role == Role::train && index.paths.size() > most_lone_labels &&
        std::ssize(used) == index.paths.size()) {
      fail(index.op, "{}: no two images have the same label by {}, so {} and the others are no classes",
           index.root, index.labelled_by, io::quote(*used.begin()));
    }
    std::set<std::string> unnamed = used;
    for (const std::string& name : classes) unnamed.erase(name);
    index.classes = classes;
    std::ranges::copy(sorted_classes(unnamed), std::back_inserter(index.classes));
    number_labels(index, labels);
    index.paths.shrink_to_fit();
    if (found.empty()) std::tie(index.ignored, index.ignored_example) = std::pair(ignored_, ignored_example_);
    found.push_back(
        {role, nullptr,
         [whole = std::make_shared<ImageIndex>(std::move(index))](const std::vector<std::string>& given) {
           if (!given.empty()) whole->relabel(given);
           return std::move(*whole);
         }});
  }
  return found;
}

}  // namespace wick::data
