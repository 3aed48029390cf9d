// What `wick predict`, `wick eval` and `wick export` share: the flags that say how to serve a run, and where
// results may go.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "wick/base/argument_parser.h"
#include "wick/train/classifier.h"

namespace wick::cli {

class ServingFlags {
 public:
  /// Only `any` gives the command a --device.
  enum class Devices : uint8_t { any, cpu };

  explicit ServingFlags(args::Parser& parser, Devices devices = Devices::any);
  ServingFlags(const ServingFlags&) = delete;
  ServingFlags& operator=(const ServingFlags&) = delete;

  // These are for after the parsing.
  training::ClassifierOptions options() const;
  /// How many numbers a batch of prepared images should hold.
  int64_t batch_elements() const;
  /// Throws if `out` is one of `inputs` or of the run's files, or if it exists and --overwrite was not given.
  void check_output(const std::filesystem::path& out, const std::filesystem::path& run,
                    std::span<const std::string> inputs) const;

 private:
  std::string device_;
  std::string task_;
  bool overwrite_ = false;
};

/// A class without a name goes by its number.
std::string name_of_class(const training::Classifier& classifier, int64_t label);

}  // namespace wick::cli
