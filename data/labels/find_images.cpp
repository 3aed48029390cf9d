#include "wick/data/labels/find_images.h"

#include <algorithm>

#include "wick/data/images/detect_format.h"
#include "wick/data/images/find_splits.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/images/packed_files.h"
#include "wick/data/labels/label_files.h"
#include "wick/data/labels/name_labels.h"
#include "wick/data/labels/parquet_sets.h"
#include "wick/data/labels/web_dataset.h"
#include "wick/data/sets/gzip_reader.h"
#include "wick/fetch/archive.h"

namespace wick::data {
namespace {

constexpr char finding[] = "open_images";
/// A set may have a few pictures that only show it.
constexpr int64_t most_cover_pictures = 3;

FoundSplit class_folders(Role role, const Folder& folder, const std::vector<std::string>& own = {}) {
  return {role, &folder, [&folder, own](const std::vector<std::string>& classes) {
            return index_folder(folder, classes.empty() ? own : classes);
          }};
}

/// Whether nothing suggests that its folders merely hold images whose labels are elsewhere.
bool has_plain_classes(const Folder& folder) {
  const std::vector<std::string> names = names_of(folder.filled());
  const auto has_role = [](const std::string& name) { return split_name(name).role != Role::none; };
  return names.size() >= 2 && folder.contents().image_count <= most_cover_pictures &&
         std::ranges::none_of(names, mentions_data) && !std::ranges::all_of(names, has_role);
}

std::vector<FoundSplit> class_splits(const Folder& root, const Layout& layout, bool seeks_label_files) {
  std::vector<FoundSplit> splits{class_folders(Role::train, *layout.train)};
  std::vector<Role> unlabelled;
  for (const auto& [role, folder] : {std::pair(Role::val, layout.val), std::pair(Role::test, layout.test)}) {
    if (folder != nullptr) {
      splits.push_back(class_folders(role, *folder));
    } else if (layout.train != layout.top || !layout.beside.empty()) {
      unlabelled.push_back(role);
    }
  }
  if (seeks_label_files)
    std::ranges::move(read_held_out_labels(root, unlabelled), std::back_inserter(splits));
  std::ranges::stable_sort(splits, {}, &FoundSplit::role);
  return splits;
}

/// The splits of a set that is only for scoring, and so may have none to train on.
std::vector<FoundSplit> held_out_folders(const Folder& root, const std::vector<std::string>& classes) {
  std::vector<FoundSplit> splits;
  for (const Role role : {Role::val, Role::test}) {
    for (const Folder* folder : root.filled()) {
      const Folder* const holder = holder_of(*folder, {classes.begin(), classes.end()});
      if (holder == nullptr || split_name(folder->name()).role != role) continue;
      splits.push_back(class_folders(role, *holder));
      break;
    }
  }
  return splits;
}

/// Whether the folders are just some of the classes, whatever they look like.
bool has_only(const Folder& root, const std::vector<std::string>& classes) {
  const std::set<std::string> given(classes.begin(), classes.end());
  const Folder* const holder = holder_of(root, given);
  return holder != nullptr && std::ranges::all_of(holder->filled(), [&](const Folder* folder) {
           return given.contains(folder->name());
         });
}

/// Class folders come first, unless they look as if they were none.
FoundImages find_unaided(const std::shared_ptr<const Folder>& tree, const OpenImagesOptions& options) {
  const Folder& root = *tree;
  const std::vector<std::string>& classes = options.images.classes;
  if (root.packed()) {
    if (std::vector<FoundSplit> splits = read_web_dataset(root); !splits.empty())
      return {tree, "WebDataset shards", splits};
  }
  if (has_only(root, classes)) return {tree, "", {class_folders(Role::train, root)}};
  std::optional<Layout> layout;
  std::exception_ptr refusal;
  try {
    layout = find_layout(root);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  if (layout && has_plain_classes(*layout->train))
    return {tree, "", class_splits(root, *layout, options.splits != WhichSplits::train)};

  const LabelFiles files = read_label_files(root, {}, classes);
  if (!files.splits.empty()) return {tree, "Images with a label file", files.splits};
  const std::vector<std::string> names =
      layout ? names_of(layout->train->filled()) : std::vector<std::string>();
  const bool could_be_classes = !names.empty() && std::ranges::none_of(names, names_only_data);
  if (!files.doubt.empty() && !could_be_classes) fail(finding, "{}", files.doubt);
  if (!layout) {
    if (std::vector<FoundSplit> splits = held_out_folders(root, classes); !splits.empty())
      return {tree, "", splits};
    std::rethrow_exception(refusal);
  }
  if (names.size() == 1 && !could_be_classes)
    fail(finding, "{}: its images have no class folders; {}", layout->train->filled()[0]->path(),
         other_labels_hint);
  return {tree, "", class_splits(root, *layout, false)};
}

FoundImages find_in_tree(const std::shared_ptr<const Folder>& tree, const std::filesystem::path& labels,
                         const OpenImagesOptions& options) {
  if ((labels.empty() ? 0 : 1) + (options.labels_from_names ? 1 : 0) + (options.no_splits ? 1 : 0) > 1)
    fail(finding,
         "the labels can come from a file (--labels), the names (--labels-from-names) or the folders "
         "(--no-splits), but from only one");
  if (options.no_splits) return {tree, "", {class_folders(Role::train, *tree, names_of(tree->filled()))}};
  if (options.labels_from_names) return {tree, "Images with labels in their names", read_name_labels(*tree)};
  if (labels.empty()) return find_unaided(tree, options);
  return {tree, "Images with a label file", read_label_files(*tree, labels, options.images.classes).splits};
}

/// The files of a folder that has its images packed.
struct Containers {
  /// Returns false as soon as it is clear that the images lie loose.
  bool gather(const Folder& folder) {
    if ((images += folder.contents().image_count) > most_cover_pictures) return false;
    for (const std::string_view name : folder.other_files()) {
      if (has_ending(name, ".parquet")) parquet.push_back(folder.path_of(name));
      if (has_archive_name(name)) archives.push_back(folder.path_of(name));
      if (has_table_name(name)) tables.push_back(folder.path_of(name));
    }
    return std::ranges::all_of(folder.contents().folders, [&](const Folder& inner) { return gather(inner); });
  }

  std::vector<std::string> parquet, archives, tables;
  int64_t images = 0;
};

std::shared_ptr<const Folder> packed_tree(const std::string& root, const Containers& files,
                                          const OpenImagesOptions& options) {
  const auto packed = std::make_shared<PackedFiles>(root);
  for (const std::string& path : files.archives) packed->add_archive(io::InputFile(finding, path));
  for (const std::string& path : files.tables) packed->add_file(io::InputFile(finding, path));
  packed->finish();
  return std::make_shared<Folder>(finding, root, options.images.extensions, packed);
}

FoundImages find_in_parquet(const std::string& root, const std::vector<std::string>& files,
                            const OpenImagesOptions& options) {
  if (!options.labels.empty() || options.labels_from_names)
    fail(finding, "{}: Parquet files have their own labels; leave out --labels and --labels-from-names",
         root);
  return {nullptr, "Parquet files", read_parquet_set(root, files)};
}

FoundImages find_in_folder(const std::filesystem::path& path, const std::filesystem::path& labels,
                           const OpenImagesOptions& options) {
  const auto tree = std::make_shared<const Folder>(finding, path, options.images.extensions);
  Containers files;
  if (!files.gather(*tree)) return find_in_tree(tree, labels, options);
  if (!files.parquet.empty()) return find_in_parquet(path, files.parquet, options);
  return find_in_tree(files.archives.empty() ? tree : packed_tree(path, files, options), labels, options);
}

bool is_archive(const io::InputFile& file) {
  if (io::is_zip(file) || io::is_tar(file)) return true;
  std::string start;
  GzipReader(file).append_to(start);
  return start.find("ustar", 257) == 257;
}

}  // namespace

FoundImages find_images(const std::filesystem::path& path, const OpenImagesOptions& options) {
  if (!std::filesystem::is_regular_file(path)) return find_in_folder(path, options.labels, options);
  const io::InputFile file(finding, path);
  if (is_archive(file))
    return find_in_tree(packed_tree(path, {{}, {path}, {}}, options), options.labels, options);
  if (file.head(4) == "PAR1") return find_in_parquet(path, {path}, options);
  if (!has_table_name(path.string()) || !options.labels.empty())
    file.refuse_format("a folder of images, a zip or tar archive, a Parquet file or a CSV file of labels");
  return find_in_folder(path.has_parent_path() ? path.parent_path() : ".", path, options);
}

}  // namespace wick::data
