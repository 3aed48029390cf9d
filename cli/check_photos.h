// `wick check` on image files: a folder for each class, or splits that hold such folders.
#pragma once

#include <filesystem>

#include "wick/cli/findings.h"

namespace wick::cli {

bool holds_photos(const std::filesystem::path& root);
/// Decodes every image, and keeps none.
void check_photos(const std::filesystem::path& root, Findings& findings);

}  // namespace wick::cli
