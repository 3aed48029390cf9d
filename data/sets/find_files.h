// Finding a set's files, in the spellings that different sources give them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace wick::data {

/// One spelling for names that differ in letter case, in '.' or '_' for '-', or in ending with ".gz".
std::string plain_name(const std::filesystem::path& path);

/// It is false also for what cannot be looked at.
bool is_folder(const std::filesystem::path& path);
/// Whether something other than a folder is there.
bool is_file(const std::filesystem::path& path);

/// The folders at each of `places` under `root`, in any spelling. An empty place is `root` itself.
std::vector<std::filesystem::path> find_folders(const std::filesystem::path& root,
                                                const std::vector<std::string>& places);
/// The file of this name in any spelling, which may be inside a folder of its own name, as Kaggle has it.
std::optional<std::filesystem::path> find_file(const std::filesystem::path& folder, const std::string& name);
/// Finds the file, or throws an error that lists what the folder holds. `endings` is shown after the name.
std::filesystem::path require_file(const std::string& op, const std::filesystem::path& folder,
                                   const std::string& name, const std::string& endings);

/// Such as "holds a, b" or "is empty".
std::string describe_contents(const std::filesystem::path& folder);

}  // namespace wick::data
