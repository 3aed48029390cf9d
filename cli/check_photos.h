// `wick check` on image files, in any layout that open_images reads.
#pragma once

#include <filesystem>

#include "wick/cli/findings.h"
#include "wick/data/open_images.h"

namespace wick::cli {

bool holds_photos(const std::filesystem::path& root);
/// Decodes every image, and keeps none.
void check_photos(const std::filesystem::path& root, const data::OpenImagesOptions& options,
                  Findings& findings);

}  // namespace wick::cli
