#include "wick/train/logs/metrics_file.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "wick/base/descriptor.h"
#include "wick/base/utf8.h"
#include "wick/tensor/check.h"

namespace wick::training {
namespace {

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }

std::string field_if_known(std::string_view key, double value) {
  return std::isnan(value) ? "" : fmt::format(R"(, "{}": {})", key, json_number(value));
}

}  // namespace

MetricsFile::MetricsFile(const std::filesystem::path& folder, int64_t kept_lines) : path_(folder / name) {
  std::ifstream old(path_);
  size_t kept_bytes = 0;
  for (std::string line; lines_ < kept_lines && std::getline(old, line) && !old.eof(); ++lines_)
    kept_bytes += line.size() + 1;
  stream_.open(path_, std::ios::app);
  flush();
  std::error_code error;
  std::filesystem::resize_file(path_, kept_bytes, error);
  if (error) fail("Run", "cannot write {}: {}", path_.string(), error.message());
}

void MetricsFile::add(const StepRecord& record) {
  stream_ << fmt::format(
                 R"({{"step": {}, "epoch": {}, "split": "train", "loss": {}, "lr": {}, "seconds": {:.6f}}})",
                 record.step, record.epoch, json_number(record.loss), json_number(record.lr), record.seconds)
          << '\n';
  ++lines_;
}

void MetricsFile::add(const TestRecord& record) {
  stream_ << fmt::format(R"({{"step": {}, "split": "test", "loss": {}, "accuracy": {}, "samples": {}{}{}}})",
                         record.step, json_number(record.loss), json_number(record.accuracy), record.samples,
                         field_if_known("balanced_accuracy", record.balanced_accuracy),
                         field_if_known("mean_average_precision", record.mean_average_precision))
          << '\n';
  ++lines_;
}

void MetricsFile::add(const ScalarRecord& record) {
  stream_ << fmt::format(R"({{"step": {}, "split": "scalar", "tag": {}, "value": {}}})", record.step,
                         io::json_string(record.tag), json_number(record.value))
          << '\n';
  ++lines_;
}

void MetricsFile::flush() {
  if (!stream_.flush()) fail("Run", "cannot write {}: {}", path_.string(), io::system_reason());
}

History read_history(const std::filesystem::path& folder) {
  History history;
  std::ifstream file(folder / MetricsFile::name);
  for (std::string line; std::getline(file, line);) {
    nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    if (!record.is_object() || !record["step"].is_number_integer()) continue;
    const auto real = [&](const char* key) {
      return record[key].is_number() ? record[key].get<double>() : NAN;
    };
    const auto whole = [&](const char* key) {
      return record[key].is_number_integer() ? record[key].get<int64_t>() : 0;
    };
    if (record["split"] == "train")
      history.steps.push_back({whole("step"), whole("epoch"), real("loss"), real("lr"), real("seconds")});
    if (record["split"] == "test")
      history.tests.push_back({whole("step"), real("loss"), real("accuracy"), whole("samples"),
                               real("balanced_accuracy"), real("mean_average_precision")});
    if (record["split"] == "scalar" && record["tag"].is_string())
      history.scalars.push_back({whole("step"), record["tag"].get<std::string>(), real("value")});
  }
  return history;
}

}  // namespace wick::training
