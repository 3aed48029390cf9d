// `wick check`: the same photo in two splits, or under two labels.
#pragma once

#include "wick/cli/findings.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/image_index.h"

namespace wick::cli {

/// Hashes of a file's bytes, and of the pixels that it shows. Both are 0 for a bad file.
struct Digest {
  size_t bytes = 0;
  size_t pixels = 0;
};

Digest digest_of(data::ImageFile& file, const data::DecodedImage& image);

struct DigestedSplit {
  std::string name;
  data::ImageIndex images;
  std::vector<Digest> digests;
};

void report_copies(const std::vector<DigestedSplit>& splits, Findings& findings);

}  // namespace wick::cli
