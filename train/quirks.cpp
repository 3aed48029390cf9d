#include "wick/train/quirks.h"

#include "wick/tensor/check.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

constexpr const char* key = "fix_quirks";

/// The value as a run's settings have it.
std::string setting_of(const Flags& flags) { return flags.fix_quirks ? "on" : "off"; }

/// The value that trained the weights, which is empty if it is not known.
std::string setting_of(const std::filesystem::path& weights) {
  const io::Metadata metadata = io::load_metadata(weights);
  if (metadata.contains(key)) return metadata.at(key);
  // Any other file in a run's folder may have come from elsewhere.
  const std::string name = weights.filename();
  const std::filesystem::path folder = std::filesystem::absolute(weights).parent_path();
  if ((name != weights_name && name != checkpoint_name) || !std::filesystem::exists(folder / checkpoint_name))
    return "";
  return value_of(StoredRun(read_stored_run(folder)).settings, "--fix-quirks");
}

}  // namespace

io::Metadata quirks_metadata(const Flags& flags) {
  return flags.has_quirks ? io::Metadata{{key, setting_of(flags)}} : io::Metadata();
}

void check_same_quirks(const Flags& flags, const std::filesystem::path& weights) {
  if (!flags.has_quirks) return;
  const std::string trained = setting_of(weights);
  if (trained.empty() || trained == setting_of(flags)) return;
  fail("--init", "{} was trained {} the quirks, so it may expect other inputs; {} --keep-quirks",
       flags.init.string(), flags.fix_quirks ? "with" : "without", flags.fix_quirks ? "give" : "leave out");
}

}  // namespace wick::training
