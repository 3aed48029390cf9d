#include "wick/train/checkpoint/stored_run.h"

#include <algorithm>

#include "wick/tensor/io/contents.h"
#include "wick/train/checkpoint/reading.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

namespace fs = std::filesystem;

/// Adds a part of the checkpoint in `folder` to `record`, under `name`. It reads no weights, and leaves the
/// checksum to whatever loads them.
void add_part(StateDict& record, const std::string& name, const fs::path& folder, const std::string& part) {
  const fs::path path = folder / checkpoint_name;
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable)) return;
  const auto is_in_part = [&](const TensorInfo& tensor) { return tensor.name.starts_with(part + "."); };
  if (std::ranges::none_of(list_tensors(path), is_in_part)) return;
  for (const auto& [key, tensor] : load(path, {part})) record.set(name + "." + key, tensor);
}

/// Whether the run in `subfolder` was given that very folder, as against one that holds several models.
bool stands_alone(const fs::path& subfolder, const Settings& settings) {
  const fs::path out = value_of(settings, "--out");
  if (out.empty()) return is_fresh_folder(subfolder);
  return (out / "").lexically_normal().parent_path().filename() == subfolder.filename();
}

/// The run that has come least far, among a search's trials or a program's models.
StateDict earliest_run(const fs::path& out, bool is_search) {
  StateDict earliest;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(out, unreadable)) {
    StateDict record;
    add_part(record, "inner", entry.path(), "run");
    if (!record.contains("inner.settings")) continue;
    if (!is_search && stands_alone(entry.path(), unpack_settings(record.at("inner.settings")))) continue;
    if (earliest.empty() || record.at("inner.step").item() < earliest.at("inner.step").item())
      earliest = record;
  }
  return earliest;
}

/// wick-pbt overrode these two in its trials' command.
Settings with_format_1_counts(Settings settings, const StateDict& search, const StateDict& trial) {
  for (auto& [name, value] : settings) {
    if (name == "--trials") value = std::to_string(search.at("rounds").size(1));
    if (name == "--workers-per-trial") value = std::to_string(trial.at("rng_states").size(0));
  }
  return settings;
}

/// A search sets some common flags for its trials, and its program may have changed any of its own, which
/// format 1 lists before --data.
Settings format_1_search_settings(const Settings& trial) {
  Settings search;
  bool is_common = false;
  for (const auto& [name, value] : trial) {
    is_common = is_common || name == "--data";
    const bool is_the_searchs =
        is_common ? name != "--steps" && name != "--threads" && name != "--lr"
                  : name == "--trials" || name == "--workers-per-trial" || name == "--interval";
    if (is_the_searchs) search.emplace_back(name, value);
  }
  return search;
}

}  // namespace

StoredRun::StoredRun(const StateDict& record) {
  const StateDict search = part_of(record, "search");
  const StateDict run = part_of(record, "run");
  const StateDict inner = part_of(record, "inner");
  const StateDict& source = search.contains("settings") ? search : inner.empty() ? run : inner;
  if (source.contains("settings")) settings = unpack_settings(source.at("settings"));
  if (!search.empty() && !search.contains("settings") && !settings.empty()) {
    trial_settings = with_format_1_counts(settings, search, source);
    settings = format_1_search_settings(trial_settings);
  }
  if (source.contains("directory")) directory = only_text(source.at("directory"));
  // A search has the part "run" once it has ended.
  if (const StateDict& place = inner.empty() ? run : inner; place.contains("step"))
    step = place.at("step").item<int64_t>();
  if (search.empty() && run.contains("settings")) state.emplace().load_state_dict(run);
}

StateDict read_stored_run(const fs::path& out) {
  StateDict record;
  for (const char* part : {"run", "search"}) add_part(record, part, out, part);
  const bool is_search = !part_of(record, "search").empty();
  if (record.contains(is_search ? "search.settings" : "run.settings")) return record;
  for (const auto& [key, tensor] : earliest_run(out, is_search)) record.set(key, tensor);
  return record;
}

}  // namespace wick::training
