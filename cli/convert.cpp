// `wick convert`: weights from one format to another.
#include <fmt/format.h>

#include <map>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/cli/weight_file.h"
#include "wick/nn/models/settings.h"
#include "wick/tensor/error.h"
#include "wick/tensor/io/file_format.h"
#include "wick/tensor/io/metadata.h"
#include "wick/train/checkpoint/trained_model.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;

/// The name alone says what to convert to, so one that says nothing is a mistake.
io::FileFormat format_of(const fs::path& out) {
  const io::FileFormat format = io::format_named_by(out);
  if (format != io::FileFormat::foreign && format != io::FileFormat::unnamed) return format;
  throw args::BadCommandLine(
      fmt::format("{}: its name must end in one of Wick's formats, such as .safetensors, .pt, .npz or .npy",
                  out.string()));
}

void check_out_is_free(const fs::path& in, const fs::path& out, bool overwrite) {
  std::error_code absent;
  if (fs::equivalent(in, out, absent))
    throw Error(out.string() + " is the input itself; choose another name");
  if (!overwrite && fs::exists(fs::symlink_status(out, absent)))
    throw Error(out.string() + " exists; choose another name, or give --overwrite");
}

/// Both list the same tensors in the same order.
void print_widened(const std::vector<TensorInfo>& read, const std::vector<TensorInfo>& written) {
  std::map<std::string, int64_t> changes;
  for (size_t i = 0; i < read.size(); ++i) {
    if (read[i].stored_type != written.at(i).stored_type)
      ++changes[fmt::format("from {} to {}", read[i].stored_type, written[i].stored_type)];
  }
  for (const auto& [change, count] : changes)
    print(fmt::format("widened {} {}", counted(count, "tensor"), change));
}

}  // namespace

int convert(args::Parser& parser) {
  std::string key;
  bool overwrite = false;
  parser.add_text("--key", "Take the tensors under this name, or all for . (default: the model's)", key,
                  "NAME");
  parser.add_switch("--overwrite", "Replace an OUT that exists", overwrite);
  const std::vector<std::string> operands = parser.parse();
  const fs::path out = operands[1];
  const bool holds_metadata = format_of(out) == io::FileFormat::safetensors;
  // Only the checkpoint has parts to choose from.
  const WeightFile in(key.empty() ? training::served_file("convert", operands[0])
                                  : checkpoint_of(operands[0]));
  check_out_is_free(in.path, out, overwrite);

  if (in.is_checkpoint && key.empty()) key = "model";
  // A whole checkpoint takes its checksum along, in whatever format it travels.
  if (key != ".") in.verify();
  const StateDict tensors = load(in.path, {key});
  if (tensors.empty()) throw Error(in.path.string() + " holds no tensors");
  const bool is_lone = tensors.size() == 1 && tensors.contains("tensor");
  // Metadata describes the whole file, and may be untrue of a part.
  const bool keeps_metadata = holds_metadata && (key.empty() || key == ".");
  io::Metadata metadata = io::load_metadata(in.path);
  metadata.erase("format");
  const bool is_the_model = key.empty() || (in.is_checkpoint && key == "model");
  const auto settings = is_the_model ? nn::models::stored_settings(in.path) : std::nullopt;
  if (keeps_metadata) {
    save(tensors, out, {.metadata = metadata});
  } else if (is_the_model && holds_metadata && in.is_of_a_run()) {
    training::RunState run;
    run.load_state_dict(load(in.path, {"run"}));
    save(tensors, out, {.metadata = describe_weights(run, run.step)});
  } else {
    is_lone ? save(tensors.at("tensor"), out) : save(tensors, out);
  }

  const std::vector<TensorInfo> written = list_tensors(out, {"."});
  const std::string source = in.path == operands[0] ? "" : ", from " + in.path.string();
  print(fmt::format("wrote {} to {}{}", summary(written), out.string(), source));
  print_widened(list_tensors(in.path, {key}), written);
  if (const int64_t others = std::ssize(in.tensors) - tensors.size(); others > 0)
    print(fmt::format("left out {}; `wick inspect` shows them, and --key . takes all",
                      counted(others, "other tensor")));
  if (!keeps_metadata && !metadata.empty())
    print("left out the metadata, which goes only with a whole file to .safetensors");
  if (settings && !holds_metadata)
    print("whatever loads it needs the model's settings, which only .safetensors holds: " +
          describe(*settings));
  return 0;
}

}  // namespace wick::cli
