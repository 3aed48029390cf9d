// Sets of images whose pixels are their numbers, and what was read of them as one line.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/data/sets/set_files.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/open_images.h"

namespace wick::test {

/// A file of one pixel. Its content tells its format, so it may have any name.
inline std::string numbered_image(int number) {
  return "P5 1 1 255\n" + std::string(1, static_cast<char>(number));
}

/// The first of `names` has the number `first`.
inline Files numbered_images(const std::vector<std::string>& names, int first = 1) {
  Files files;
  for (const std::string& name : names) files[name] = numbered_image(first++);
  return files;
}

/// Each image's number and labels, as in "1:cat 2:dog", or "1:[cat+dog] 2:[]" if it can have several.
inline std::string labels_of(const data::ImageDataset& images) {
  std::string line;
  for (int64_t i = 0; i < images.size(); ++i) {
    const auto [image, target] = images.with_transform({}).get(i);
    std::string labels;
    if (images.is_multilabel()) {
      for (size_t label = 0; const float value : target.to_vector<float>()) {
        if (value == 1) labels += (labels.empty() ? "" : "+") + images.classes()[label];
        ++label;
      }
    }
    line +=
        fmt::format("{}{}:{}", i == 0 ? "" : " ", image.to_vector<uint8_t>()[0],
                    images.is_multilabel() ? "[" + labels + "]" : images.classes()[target.item<int64_t>()]);
  }
  return line;
}

struct LabelledTest : testing::Test {
  /// Such as "1:cat 2:dog | val 3:cat".
  std::string read(const data::OpenImagesOptions& options = {}, const std::string& path = "set") const {
    const data::ImageSplits splits = data::open_images(dir / path, options);
    return (splits.train ? labels_of(*splits.train) : "") +
           (splits.val ? " | val " + labels_of(*splits.val) : "") +
           (splits.test ? " | test " + labels_of(*splits.test) : "");
  }
  void add(const Files& files) const { write_files(dir / "set", files); }

  TempDir dir;
};

}  // namespace wick::test
