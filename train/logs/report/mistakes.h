// The images that a model got wrong with most confidence.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "wick/train/logs/report/thumbnails.h"

namespace wick::training::report {

/// One card, or nothing if there are no thumbnails.
std::string mistakes_card(std::span<const Thumbnail> thumbnails, const std::vector<std::string>& classes);

}  // namespace wick::training::report
