#include "wick/data/sets/find_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "wick/base/text.h"
#include "wick/tensor/check.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;

/// The entries are sorted, so that the choice between two copies does not depend on the file system.
std::vector<fs::path> list(const fs::path& folder) {
  std::error_code unreadable;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, unreadable); entry != end(entry); entry.increment(unreadable))
    entries.push_back(entry->path());
  std::ranges::sort(entries);
  return entries;
}

/// Everything that is at `relative` under `root`, in any spelling.
std::vector<fs::path> matches(const fs::path& root, const fs::path& relative) {
  std::vector<fs::path> found = {root};
  for (const fs::path& part : relative) {
    const std::string wanted = plain_name(part);
    std::vector<fs::path> inside;
    for (const fs::path& folder : found) {
      for (const fs::path& entry : list(folder)) {
        if (plain_name(entry) == wanted) inside.push_back(entry);
      }
    }
    found = std::move(inside);
  }
  return found;
}

}  // namespace

std::string plain_name(const fs::path& path) {
  std::string name = io::lower_case(path.filename().string());
  std::ranges::replace_if(name, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  if (name.ends_with("-gz")) name.resize(name.size() - 3);
  return name;
}

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(path, unreadable)) && !is_folder(path);
}

std::vector<fs::path> find_folders(const fs::path& root, const std::vector<std::string>& places) {
  std::vector<fs::path> folders;
  for (const std::string& place : places)
    std::ranges::copy_if(matches(root, place), std::back_inserter(folders), is_folder);
  return folders;
}

std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  for (const fs::path& relative : {fs::path(name), fs::path(name) / name}) {
    for (const fs::path& path : matches(folder, relative)) {
      if (is_file(path)) return path;
    }
  }
  return std::nullopt;
}

fs::path require_file(const std::string& op, const fs::path& folder, const std::string& name,
                      const std::string& endings) {
  if (const std::optional<fs::path> path = find_file(folder, name)) return *path;
  fail(op, "{}{} is missing from {}, which {}; fetch the set again", name, endings, folder.string(),
       describe_contents(folder));
}

std::string describe_contents(const fs::path& folder) {
  constexpr size_t most_listed = 10;
  std::error_code error;
  if (fs::directory_iterator(folder, error) == fs::directory_iterator()) {
    return error ? "cannot be opened as a folder: " + error.message() : "is empty";
  }
  std::vector<std::string> names;
  for (const fs::path& entry : list(folder)) names.push_back(entry.filename().string());
  if (names.size() > most_listed) {
    names[most_listed] = fmt::format("and {} more", names.size() - most_listed);
    names.resize(most_listed + 1);
  }
  return fmt::format("holds {}", fmt::join(names, ", "));
}

}  // namespace wick::data
