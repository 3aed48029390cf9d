// Where pretrained weights are, and what is said of them in their file or beside it.
#pragma once

#include "wick/nn/models/pretrained/config.h"
#include "wick/nn/models/settings.h"

namespace wick::nn::models::pretrained {

struct Source {
  /// `name` is a file, a folder or "hf:OWNER/REPO". `op` opens the errors.
  Source(std::string op, const std::filesystem::path& name);

  /// There is none for a bare file.
  std::optional<Preprocessing> preprocessing() const;

  std::string op;
  std::filesystem::path file;
  /// Wick's own files have these, and then nothing beside them counts.
  std::optional<Settings> settings;
  std::optional<Config> config;
  std::vector<std::string> class_names;
};

}  // namespace wick::nn::models::pretrained
