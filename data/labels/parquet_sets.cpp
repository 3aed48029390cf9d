#include "wick/data/labels/parquet_sets.h"

#include <dlfcn.h>
#include <nlohmann/json.hpp>
#include <wick_parquet.h>

#include <map>

#include "wick/base/numbers.h"
#include "wick/data/images/packed_files.h"
#include "wick/data/labels/label_columns.h"
#include "wick/data/labels/labelled_splits.h"
#include "wick/data/labels/parquet/parquet_file.h"

namespace wick::data {
namespace {

/// The module is never closed, so opening it again only finds it.
std::unique_ptr<ParquetFile> open_with_arrow(const io::InputFile& file) {
  if (!WICK_HAS_PARQUET) {
    file.refuse(
        "it is a Parquet file, but Wick was built without Arrow; run `scripts/install.sh parquet`, and build "
        "Wick again");
  }
  void* const module = dlopen(WICK_PARQUET_MODULE, RTLD_LAZY);
  void* const open = module != nullptr ? dlsym(module, "wick_open_parquet") : nullptr;
  if (open == nullptr)
    file.refuse("Parquet needs a library that cannot be loaded ({}); add its folder to LD_LIBRARY_PATH",
                dlerror());
  return std::unique_ptr<ParquetFile>(
      reinterpret_cast<decltype(&wick_open_parquet)>(open)(file.path().c_str()));
}

/// Calls `use` with the opened file, and names the file in Arrow's errors.
void with_parquet(const std::string& path,
                  const std::function<void(const io::InputFile&, const ParquetFile&)>& use) {
  const io::InputFile file("open_images", path);
  if (file.head(4) != "PAR1") file.refuse_format("a Parquet file");
  try {
    use(file, *open_with_arrow(file));
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    file.refuse("it is cut short or damaged ({}); fetch it again", io::quote(error.what()));
  }
}

/// The names that the `datasets` library stored for a column's numbers, if it did.
std::vector<std::string> class_names(const ParquetFile& table, const std::string& column) {
  const auto stored =
      nlohmann::json::parse(table.metadata("huggingface"), nullptr, /*allow_exceptions=*/false);
  const auto feature = nlohmann::json::json_pointer("/info/features") / column;
  // A list of labels has been stored in two ways.
  for (const auto& names : {feature / "names", feature / "feature" / "names", feature / 0 / "names"}) {
    if (stored.is_object() && stored.contains(names)) return stored.at(names).get<std::vector<std::string>>();
  }
  return {};
}

int image_column(const io::InputFile& file, const ParquetFile& table) {
  const std::vector<ParquetFile::Column> columns = table.columns();
  std::vector<int> found;
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (columns[i].kind != ParquetFile::Kind::bytes || columns[i].is_list) continue;
    if (columns[i].name == "image" || columns[i].name == "img") return i;
    found.push_back(i);
  }
  if (found.empty()) file.refuse("it has no column of images");
  if (found.size() > 1) file.refuse("several columns could hold its images, and none is called image");
  return found[0];
}

std::optional<int> label_column(const ParquetFile& table) {
  constexpr int after_all_names = 1000;
  const std::vector<ParquetFile::Column> columns = table.columns();
  std::map<int, int> by_rank;
  for (int i = 0; i < std::ssize(columns); ++i) {
    const auto& [name, kind, is_list] = columns[i];
    if (kind != ParquetFile::Kind::integer && kind != ParquetFile::Kind::text) continue;
    if (const std::optional<int> rank = label_rank(name); rank || !class_names(table, name).empty())
      by_rank.emplace(rank.value_or(after_all_names), i);
  }
  return by_rank.empty() ? std::nullopt : std::optional(by_rank.begin()->second);
}

/// What the files of one split agree on.
struct LabelColumn {
  std::string name;
  bool is_list = false;
  std::vector<std::string> classes;

  bool operator==(const LabelColumn&) const = default;
};

/// Adds each row of the file to `splits`, unless it has no column of labels.
std::optional<LabelColumn> read_labels(const io::InputFile& file, const ParquetFile& table, Role role,
                                       LabelledSplits& splits) {
  image_column(file, table);
  const std::optional<int> column = label_column(table);
  if (!column) {
    if (role != Role::train) return std::nullopt;
    file.refuse("it has no column of labels; call one label");
  }
  if (table.rows() > file.size()) file.refuse("it is damaged: it claims {} rows", table.rows());
  const auto [name, kind, is_list] = table.columns()[*column];
  LabelColumn labels{
      name, is_list,
      kind == ParquetFile::Kind::integer ? class_names(table, name) : std::vector<std::string>()};
  std::vector<std::string> cells(table.rows());
  table.read(*column, [&](int64_t row, std::string_view value) {
    if (!labels.classes.empty()) {
      const int64_t number = *parse_number(value);
      if (number >= std::ssize(labels.classes))
        file.refuse("row {} has the label {}, but only {} classes are named", row, number,
                    labels.classes.size());
      if (number < 0) return;
      value = labels.classes[number];
    }
    if (!value.empty()) cells.at(row).append(value).append(labels.is_list ? 1 : 0, label_end);
  });
  const std::string origin = "the column " + name;
  for (size_t row = 0; row < cells.size(); ++row) {
    const std::string path = fmt::format("{}/{}", file.path().string(), row);
    if (cells[row].empty()) {
      splits.add_unlabelled(role, path, fmt::format("{}: row {} has no label", file.path().string(), row));
    } else {
      splits.add(role, path, cells[row], origin);
    }
  }
  return labels;
}

/// A page holds many images and is packed as a whole, so they cannot be read from their places one by one.
void copy_images(const std::vector<std::string>& files, PackedFiles& packed) {
  for (const std::string& path : files) {
    with_parquet(path, [&](const io::InputFile& file, const ParquetFile& table) {
      int64_t next = 0;
      const auto add_empty_up_to = [&](int64_t row) {
        while (next < row) packed.add_copy(file, std::to_string(next++), "");
      };
      table.read(image_column(file, table), [&](int64_t row, std::string_view bytes) {
        add_empty_up_to(row);
        packed.add_copy(file, std::to_string(next++), bytes);
      });
      if (next == 0 && table.rows() > 0) file.refuse("it holds the paths of its images, but not their bytes");
      add_empty_up_to(table.rows());
    });
  }
  packed.finish();
}

std::optional<FoundSplit> read_split(const std::string& root, Role role,
                                     const std::vector<std::string>& files) {
  const auto packed = std::make_shared<PackedFiles>(root);
  LabelledSplits splits(root, packed);
  std::optional<LabelColumn> first;
  for (const std::string& path : files) {
    if (std::filesystem::path(path).parent_path() != std::filesystem::path(files[0]).parent_path())
      fail("open_images", "{} and {} belong to two versions of the set; give the folder of one", files[0],
           path);
    with_parquet(path, [&](const io::InputFile& file, const ParquetFile& table) {
      const std::optional<LabelColumn> own = read_labels(file, table, role, splits);
      if (path == files[0]) first = own;
      if (own != first) file.refuse("it has other labels than {}", files[0]);
    });
  }
  if (!first) return std::nullopt;
  CellLabels labels = split_cells(splits.cells());
  labels.are_several = first->is_list;
  const std::vector<FoundSplit> found = std::move(splits).finish(labels, first->classes);
  if (found.empty()) return std::nullopt;
  return FoundSplit{role, nullptr, [=](const std::vector<std::string>& classes) {
                      ImageIndex index = found[0].index(classes);
                      copy_images(files, *packed);
                      return index;
                    }};
}

}  // namespace

std::vector<FoundSplit> read_parquet_set(const std::string& root, const std::vector<std::string>& files) {
  std::map<Role, std::vector<std::string>> files_of;
  for (const std::string& path : files) {
    Role role = Role::none;
    for (const std::filesystem::path& part : std::filesystem::path(path).lexically_relative(root)) {
      if (const Role own = split_name(part.string()).role; own != Role::none) role = own;
    }
    files_of[role].push_back(path);
  }
  // Beside a training split, files of another name are a part such as "extra" or "unsupervised".
  if (files_of.contains(Role::none)) files_of.try_emplace(Role::train, files_of[Role::none]);
  files_of.erase(Role::none);
  std::vector<FoundSplit> found;
  for (const auto& [role, own] : files_of) {
    if (std::optional<FoundSplit> split = read_split(root, role, own)) found.push_back(*std::move(split));
  }
  if (found.empty()) fail("open_images", "{}: its Parquet files have no labelled images", root);
  return found;
}

}  // namespace wick::data
