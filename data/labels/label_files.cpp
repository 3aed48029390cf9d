#include "wick/data/labels/label_files.h"

#include <algorithm>
#include <set>

#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/images/packed_files.h"
#include "wick/data/labels/image_lookup.h"
#include "wick/data/labels/label_columns.h"
#include "wick/data/labels/labelled_splits.h"
#include "wick/fetch/archive.h"

namespace wick::data {
namespace {

constexpr char opening[] = "open_images";

struct LabelFile {
  std::string path;
  /// The folder of the set that it lies in, or null if it was named.
  const Folder* folder;
  /// What its name says, or else that of its folder.
  Role role;
  LabelColumns columns{};

  bool is_held_out() const { return role == Role::val || role == Role::test; }
  std::string name() const { return std::filesystem::path(path).filename(); }
  io::InputFile open() const {
    return folder != nullptr && folder->packed() ? folder->packed()->open_alone(opening, path)
                                                 : io::InputFile(opening, path);
  }
};

/// Adds the files in `folder` that may hold labels.
void add_tables(const Folder& folder, Role role, std::vector<LabelFile>& files) {
  // A folder with more has a file for each image.
  constexpr size_t most_tables = 20;
  std::vector<std::string_view> names = folder.other_files();
  std::erase_if(names, [](std::string_view name) {
    return !has_table_name(name) || io::lower_case(name).find("submission") != std::string::npos;
  });
  if (names.size() > most_tables) return;
  for (const std::string_view name : names) {
    const Role own_role = split_name(name).role;
    files.push_back({folder.path_of(name), &folder, own_role != Role::none ? own_role : role});
  }
}

/// The tables in `folder`, in its folders, and so on down through lone folders.
void add_tables_below(const Folder& folder, std::vector<LabelFile>& files) {
  const std::vector<const Folder*> filled = folder.filled();
  for (const Folder& inner : folder.contents().folders)
    add_tables(inner, split_name(inner.name()).role, files);
  if (filled.size() == 1) add_tables_below(*filled[0], files);
}

std::vector<LabelFile> tables_in(const Folder& root) {
  std::vector<LabelFile> files;
  add_tables(root, Role::none, files);
  add_tables_below(root, files);
  return files;
}

bool stands_for_nothing(std::string_view cell) {
  constexpr std::string_view marks[] = {"",    "NA",  "N/A",  "n/a",  "#N/A", "NaN",
                                        "nan", "inf", "null", "NULL", "-",    "?"};
  // A spreadsheet's errors look like "#REF!" or "#NAME?".
  const bool is_error = cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
  return is_error || std::ranges::count(marks, cell) > 0;
}

/// Reads the label files of one set together, so that their cells are understood alike.
class LabelReader {
 public:
  LabelReader(const Folder& root, std::vector<ImagePlace> places)
      : root_(root), lookup_(root, std::move(places)), splits_(root.path(), root.packed()) {}

  /// Finds the file's columns. It returns why it has no labels for these images, if that is so.
  std::string examine(LabelFile& table) {
    const io::InputFile file = table.open();
    if (io::is_zip(file) || file.head(4) == "\xD0\xCF\x11\xE0")
      file.refuse("it is a spreadsheet or an archive; save its labels as CSV");
    const std::filesystem::path base = file.path().parent_path();
    const std::optional<LabelColumns> columns =
        find_columns(file, [&](const std::string& cell) { return !lookup_.find(cell, base).empty(); });
    if (!columns)
      return fmt::format("{}: none of its first rows names an image in {}", table.path, root_.path());
    table.columns = *columns;
    if (!columns->labels.empty()) return "";
    return fmt::format("{}: it lists images, but no column is clearly their labels; {}", table.path,
                       columns->header.empty() ? "add a header such as file,label"
                                               : "call one of them (" + listed(columns->header) + ") label");
  }

  void read(const LabelFile& table) {
    const io::InputFile file = table.open();
    const LabelColumns& columns = table.columns;
    const std::filesystem::path base = file.path().parent_path();
    const std::string origin = table.name();
    tables_.push_back(&table);
    Misses misses;
    read_label_rows(file, columns.delimiter, INT64_MAX, [&](const Cells& row, int64_t line) {
      if (line < columns.first_line || row == columns.header) return;
      const std::string& name = cell_at(row, columns.file);
      const std::optional<int64_t> image = choose(lookup_.find(name, base), table, {name, line}, misses);
      if (!image) {
        if (!row.front().starts_with('#') && misses.count++ == 0) misses.first = {name, line};
        return;
      }
      if (row.size() > columns.width) {
        file.refuse(
            "line {} has {} cells, but the table has {} columns; put quotes round a cell that holds {}", line,
            row.size(), columns.width, io::quote({&columns.delimiter, 1}));
      }
      const Role role = role_of(*image, row, line, table);
      const std::string cell = label_cell(row, line, table);
      if (is_repeat(*image, cell, role, line)) return;
      if (!cell.empty()) return splits_.add(role, lookup_.path(*image), cell, origin);
      splits_.add_unlabelled(role, lookup_.path(*image),
                             fmt::format("{}: line {} gives {} no label; add one, or remove the row",
                                         table.path, line, io::quote(name)));
    });
    // Where two splits have the same names, a name that only the other one has is a missing file.
    if (misses.has_chosen && misses.count == 0 && misses.first_elsewhere) {
      misses.first = *misses.first_elsewhere;
      misses.count = 1;
    }
    if (misses.count == 0) return;
    file.refuse("line {} lists {}, but there is no such image in {}{}; put it there, or remove the row",
                misses.first.line, io::quote(misses.first.name), root_.path(),
                misses.count > 1 ? fmt::format(" ({} are missing)", with_commas(misses.count)) : "");
  }

  bool has(Role role) const { return roles_.contains(role); }

  std::vector<FoundSplit> finish(const std::vector<std::string>& classes) && {
    if (tables_.empty()) return {};
    count_unlisted();
    const LabelFile& first = *tables_.front();
    const Cells names = first.columns.label_names();
    if (names.size() > 1) return std::move(splits_).finish(split_cells(splits_.cells()), names);
    return std::move(splits_).finish(
        interpret_cells(splits_.cells(), cell_at(names, 0), classes, first.path));
  }

 private:
  struct Listed {
    std::string name;
    int64_t line = 0;
  };
  struct Misses {
    int64_t count = 0;
    Listed first;
    /// Whether a name fitted images in several splits, and the first that fitted none in the file's own.
    bool has_chosen = false;
    std::optional<Listed> first_elsewhere;
  };
  /// Where an image was first listed. The line is 0 if it has not been.
  struct Mention {
    int64_t line = 0;
    size_t cell_hash = 0;
    Role role = Role::none;
    uint8_t table = 0;
  };

  /// Of several images, takes the one that lies in the file's own folder or split.
  std::optional<int64_t> choose(std::vector<int64_t> images, const LabelFile& table, const Listed& listed,
                                Misses& misses) const {
    if (images.empty()) return std::nullopt;
    const auto is_at_home = [&](int64_t image) {
      const ImagePlace* const place = lookup_.place(image);
      if (place == nullptr || place->folder == table.folder) return true;
      return table.is_held_out() ? place->role == table.role
                                 : place->role == Role::none || place->role == Role::train;
    };
    if (images.size() == 1) {
      if (!is_at_home(images[0]) && !misses.first_elsewhere) misses.first_elsewhere = listed;
      return images[0];
    }
    misses.has_chosen = true;
    if (std::ranges::any_of(images, is_at_home)) std::erase_if(images, std::not_fn(is_at_home));
    if (images.size() == 1) return images[0];
    throw FileError(
        opening, table.path,
        fmt::format(
            "line {} lists {}, which could be {} or {}; list whole paths, or give the folder of the images",
            listed.line, io::quote(listed.name), lookup_.path(images[0]), lookup_.path(images[1])));
  }

  Role role_of(int64_t image, const Cells& row, int64_t line, const LabelFile& table) {
    Role role = table.role;
    if (table.columns.split) {
      role = table.columns.role_in(row);
      if (role == Role::none) {
        throw FileError(opening, table.path,
                        fmt::format("line {} has the split {}, which is not train, val or test", line,
                                    io::quote(cell_at(row, *table.columns.split))));
      }
    }
    if (const ImagePlace* place = lookup_.place(image); role == Role::none && place != nullptr)
      role = place->role;
    return *roles_.insert(role == Role::none ? Role::train : role).first;
  }

  static std::string label_cell(const Cells& row, int64_t line, const LabelFile& table) {
    const LabelColumns& columns = table.columns;
    std::string cell;
    if (columns.labels.size() == 1) {
      cell = cell_at(row, columns.labels[0]);
      for (size_t column = columns.labels[0] + 1; columns.spills && column < row.size(); ++column)
        cell += columns.delimiter + row[column];
      return stands_for_nothing(cell) ? "" : cell;
    }
    for (const size_t column : columns.labels) {
      const std::optional<bool> has_class = yes_or_no(cell_at(row, column));
      if (!has_class) {
        throw FileError(opening, table.path,
                        fmt::format("line {} has {} under {}, where 0 or 1 belongs", line,
                                    io::quote(row[column]), io::quote(columns.header[column])));
      }
      if (*has_class) cell += columns.header[column] + label_end;
    }
    return cell;
  }

  /// Whether the image has been listed in just this way. It refuses one that has been listed in another.
  bool is_repeat(int64_t image, const std::string& cell, Role role, int64_t line) {
    mentions_.resize(lookup_.size());
    const Mention now{line, std::hash<std::string>()(cell), role, static_cast<uint8_t>(tables_.size() - 1)};
    const Mention& first = mentions_[image];
    if (first.line == 0) {
      mentions_[image] = now;
      return false;
    }
    if (first.role == role && first.cell_hash == now.cell_hash) return true;
    throw FileError(
        opening, tables_.back()->path,
        fmt::format(
            "line {} lists {}, which line {} of {} has {}", line, lookup_.path(image), first.line,
            tables_[first.table]->name(),
            first.role != role
                ? "in another split; keep one of the rows"
                : "with another label; keep one of the rows, or put both labels in one cell, as in cat|dog"));
  }

  void count_unlisted() {
    mentions_.resize(lookup_.size());
    std::set<const ImagePlace*> used;
    for (int64_t image = 0; image < lookup_.size(); ++image) {
      if (mentions_[image].line != 0) used.insert(lookup_.place(image));
    }
    used.erase(nullptr);
    for (int64_t image = 0; image < lookup_.size(); ++image) {
      if (mentions_[image].line == 0 && used.contains(lookup_.place(image)))
        splits_.ignore(lookup_.path(image));
    }
  }

  const Folder& root_;
  ImageLookup lookup_;
  LabelledSplits splits_;
  std::vector<const LabelFile*> tables_;
  std::vector<Mention> mentions_;
  std::set<Role> roles_;
};

/// Leaves the files that list images with labels, and returns what is wrong with the likeliest of the others.
std::string keep_labelled(std::vector<LabelFile>& tables, LabelReader& reader) {
  std::string doubt;
  std::erase_if(tables, [&](LabelFile& table) {
    std::string fault;
    try {
      fault = reader.examine(table);
    } catch (const FileError& error) {
      fault = error.summary;
    }
    const bool lists_images = table.columns.first_line > 0;
    if (!table.is_held_out() && !fault.empty() &&
        (lists_images || (doubt.empty() && !has_ending(table.path, ".txt"))))
      doubt = fault;
    return !fault.empty();
  });
  return doubt;
}

/// The one file that has this role, or null if none has.
const LabelFile* only_one(const std::vector<LabelFile>& tables, Role role) {
  const LabelFile* found = nullptr;
  for (const LabelFile& table : tables) {
    if (table.role != role) continue;
    if (found != nullptr) {
      fail(opening, "{} and {} both label the images; {}", found->path, table.path,
           table.is_held_out() ? "move one away" : "name the one to use (--labels)");
    }
    found = &table;
  }
  return found;
}

/// Whether a held-out file's column holds labels as that of `train` does, and not some other facts.
bool has_the_same_labels(const LabelFile& table, const LabelFile* train) {
  const auto names_of = [](const LabelFile& file) {
    std::set<std::string> names;
    for (const std::string& name : file.columns.label_names()) names.insert(io::lower_case(name));
    return names;
  };
  const std::set<std::string> names = names_of(table);
  if (train != nullptr && names == names_of(*train)) return true;
  const bool has_one_column =
      table.columns.labels.size() == 1 && (train == nullptr || train->columns.labels.size() == 1);
  return has_one_column && (names.empty() || label_rank(*names.begin()));
}

}  // namespace

bool has_table_name(std::string_view name) {
  return has_ending(name, ".csv") || has_ending(name, ".tsv") || has_ending(name, ".txt");
}

LabelFiles read_label_files(const Folder& root, const std::filesystem::path& named,
                            const std::vector<std::string>& classes) {
  std::vector<LabelFile> tables = tables_in(root);
  if (tables.empty() && named.empty()) return {};
  LabelReader reader(root, image_places(root));
  LabelFile given{named, nullptr, split_name(named.filename().string()).role};
  if (!named.empty()) {
    if (const std::string fault = reader.examine(given); !fault.empty()) fail(opening, "{}", fault);
    std::erase_if(tables,
                  [&](const LabelFile& table) { return given.is_held_out() || !table.is_held_out(); });
  }
  LabelFiles files{.doubt = keep_labelled(tables, reader)};
  const LabelFile* train = !named.empty() ? &given : only_one(tables, Role::train);
  if (train == nullptr) train = only_one(tables, Role::none);
  if (train == nullptr && !files.doubt.empty()) return files;

  if (train != nullptr) reader.read(*train);
  std::vector<LabelFile> held_out = tables;
  std::erase_if(held_out, [&](const LabelFile& table) { return !has_the_same_labels(table, train); });
  for (const Role role : {Role::val, Role::test}) {
    if (reader.has(role)) continue;
    if (const LabelFile* table = only_one(held_out, role)) reader.read(*table);
  }
  files.splits = std::move(reader).finish(classes);
  if (files.splits.empty() && !named.empty()) fail(opening, "{}: it gives no image a label", named.string());
  return files;
}

std::vector<FoundSplit> read_held_out_labels(const Folder& root, const std::vector<Role>& roles) {
  const auto is_wanted = [&](Role role) { return std::ranges::count(roles, role) > 0; };
  std::vector<LabelFile> tables = tables_in(root);
  std::erase_if(tables, [&](const LabelFile& table) { return !is_wanted(table.role); });
  if (tables.empty()) return {};
  // A file that lists images of the class folders would have them scored after training on them.
  std::vector<ImagePlace> places = image_places(root);
  std::erase_if(places, [&](const ImagePlace& place) { return !is_wanted(place.role); });
  LabelReader reader(root, std::move(places));
  keep_labelled(tables, reader);
  std::erase_if(tables, [](const LabelFile& table) {
    return table.columns.split || !has_the_same_labels(table, nullptr);
  });
  for (const Role role : roles) {
    if (const LabelFile* table = only_one(tables, role)) reader.read(*table);
  }
  return std::move(reader).finish({});
}

}  // namespace wick::data
