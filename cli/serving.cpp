#include "wick/cli/serving.h"

#include <algorithm>

#include "wick/tensor/error.h"
#include "wick/train/checkpoint/run_state.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/out_folder.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_of_run(const fs::path& run) {
  using namespace training;
  const fs::path folder = fs::is_directory(run) ? run : fs::absolute(run).parent_path();
  std::vector<fs::path> files{run};
  for (const std::string_view name :
       {checkpoint_name, weights_name, best_name, report_name, MetricsFile::name})
    files.push_back(folder / name);
  for (const std::string& name : run_event_files(folder)) files.push_back(folder / name);
  return files;
}

}  // namespace

ServingFlags::ServingFlags(args::Parser& parser, Devices devices)
    : device_(devices == Devices::any ? "auto" : "cpu") {
  parser.add_switch("--overwrite", "Replace a FILE that exists", overwrite_);
  if (devices == Devices::any) {
    parser.add_text("--device", "Where to run; auto takes a GPU if there is one", device_);
    parser.limit_to("--device", {"auto", "cpu", "cuda"});
  }
  parser.add_text("--task", "Whether an image has one class or several (default: as the run trained)", task_);
  parser.limit_to("--task", {"multiclass", "multilabel"});
}

training::ClassifierOptions ServingFlags::options() const {
  const bool on_gpu = device_ == "cuda" || (device_ == "auto" && is_available(Device::cuda()));
  return {.device = on_gpu ? Device::cuda() : Device::cpu(), .task = training::task_named(task_)};
}

int64_t ServingFlags::batch_elements() const {
  constexpr int64_t photo = int64_t{3} * 224 * 224;
  return (options().device.is_cuda() ? 64 : 8) * photo;
}

void ServingFlags::check_output(const fs::path& out, const fs::path& run,
                                std::span<const std::string> inputs) const {
  std::error_code absent;
  // Even where it is not there yet, a file with such a name would be taken for the run's.
  const auto is_in_its_place = [&](const fs::path& file) {
    return fs::weakly_canonical(fs::absolute(file)) == fs::weakly_canonical(fs::absolute(out));
  };
  if (std::ranges::any_of(files_of_run(run), is_in_its_place))
    throw Error(out.string() + " belongs to the run; choose another name");
  if (!fs::exists(fs::symlink_status(out, absent))) return;
  if (std::ranges::any_of(inputs,
                          [&](const std::string& input) { return fs::equivalent(input, out, absent); }))
    throw Error(out.string() + " is one of the inputs; choose another name");
  if (fs::is_directory(out, absent)) throw Error(out.string() + " is a folder; name a file");
  if (!overwrite_) throw Error(out.string() + " exists; choose another name, or give --overwrite");
}

std::string name_of_class(const training::Classifier& classifier, int64_t label) {
  return label < std::ssize(classifier.classes()) ? classifier.classes()[label] : std::to_string(label);
}

}  // namespace wick::cli
