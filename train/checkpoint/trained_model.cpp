#include "wick/train/checkpoint/trained_model.h"

#include <nlohmann/json.hpp>

#include "wick/base/bytes.h"
#include "wick/base/checksum.h"
#include "wick/nn/class_names.h"
#include "wick/nn/models/settings.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/train/checkpoint/reading.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

TrainedModel described_by(const nlohmann::json& description, const std::filesystem::path& file) {
  TrainedModel trained{file};
  RunState& record = trained.record;
  record.step = description.at("step");
  record.model_name = description.at("model_name");
  record.head = description.at("head_ops");
  record.preprocessing = description.at("preprocessing");
  record.image_shape = Shape(description.at("image_shape").get<std::vector<int64_t>>());
  record.task = task_named(description.value("task", ""));
  record.has_untrained_head = description.at("has_untrained_head");
  if (description.contains("applies_exif")) {
    record.read_options = {description.at("applies_exif").get<bool>(),
                           description.at("drops_alpha").get<bool>()};
    if (const int64_t level = description.at("white_level"); level > 0)
      record.read_options->white_level = level;
  }
  trained.samples_crc32 = description.at("samples_crc32");
  if (description.contains("score")) trained.score = description.at("score").get<double>();
  return trained;
}

}  // namespace

int64_t samples_crc32(const RunState& record) {
  if (!record.samples) return 0;
  uint32_t crc = 0;
  for (const std::vector<int64_t>* numbers : {&record.samples->fingerprints, &record.samples->subset}) {
    for (const int64_t number : *numbers) crc = io::crc32_of(io::packed(number), crc);
  }
  return crc;
}

std::filesystem::path served_file(std::string_view op, const std::filesystem::path& run) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  if (!fs::is_directory(run, unreadable)) return run;
  if (const std::optional<fs::path> file = nn::file_of_run(run)) return *file;
  for (const fs::directory_entry& entry : fs::directory_iterator(run, unreadable)) {
    if (fs::exists(entry.path() / checkpoint_name, unreadable))
      fail(op, "{} is not a run, but holds runs; give one, such as {}", run.string(), entry.path().string());
  }
  fail(op, "{} has no {}; give a file, or the --out folder of a run", run.string(), checkpoint_name);
}

std::optional<TrainedModel> read_description(const std::filesystem::path& file) {
  io::Metadata metadata = io::load_metadata(file);
  if (!metadata.contains(description_key)) return std::nullopt;
  try {
    TrainedModel trained = described_by(nlohmann::json::parse(metadata[description_key]), file);
    trained.record.classes = nn::stored_class_names(file);
    trained.record.model_settings = metadata[nn::models::settings_key];
    return trained;
  } catch (const nlohmann::json::exception& error) {
    fail("load", "{}: its metadata {} is damaged: {:.200}", file.string(), description_key, error.what());
  }
}

TrainedModel read_trained(std::string_view op, const std::filesystem::path& run) {
  const std::filesystem::path path = served_file(op, run);
  if (std::optional<TrainedModel> trained = read_description(path)) {
    trained->weights = load(path, {"."});
    return *std::move(trained);
  }
  if (!io::is_checkpoint(list_tensors(path, {"."}))) {
    fail(op, "{}: these weights do not say what model and preprocessing they need; give the run's {}",
         path.string(), checkpoint_name);
  }
  const StateDict checkpoint = read_checkpoint(path);
  TrainedModel trained{path, part_of(checkpoint, "model")};
  if (trained.weights.empty() && !part_of(checkpoint, "search").empty())
    fail(op, "{}: the search has not ended; resume it, or give the folder of a trial", path.string());
  if (trained.weights.empty() || part_of(checkpoint, "run").empty())
    fail(op, "{}: it is not the checkpoint of a Run, with the parts \"model\" and \"run\"", path.string());
  load_parts({{"run", trained.record}}, checkpoint, path);
  return trained;
}

io::Metadata describe_weights(const RunState& record, int64_t step, std::optional<double> score) {
  nlohmann::json description{
      {"step", step},
      {"model_name", record.model_name},
      {"head_ops", record.head},
      {"preprocessing", record.preprocessing},
      {"image_shape", std::vector<int64_t>(record.image_shape.begin(), record.image_shape.end())},
      {"samples_crc32", samples_crc32(record)},
      {"has_untrained_head", record.has_untrained_head}};
  if (record.task) description["task"] = name_of(*record.task);
  if (record.read_options) {
    description["applies_exif"] = record.read_options->apply_exif_orientation;
    description["drops_alpha"] = record.read_options->drop_alpha;
    description["white_level"] = record.read_options->white_level.value_or(0);
  }
  if (score) description["score"] = *score;
  io::Metadata metadata = nn::class_names_metadata(record.classes);
  metadata[description_key] = description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (!record.model_settings.empty()) metadata[nn::models::settings_key] = record.model_settings;
  return metadata;
}

}  // namespace wick::training
