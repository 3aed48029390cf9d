#include "wick/cli/find_copies.h"

#include <fmt/format.h>

#include <set>
#include <unordered_map>

#include "wick/cli/text.h"
#include "wick/data/images/exif.h"

namespace wick::cli {
namespace {

struct Copy {
  const DigestedSplit* split;
  int64_t index;

  std::string path() const { return split->images.paths[index]; }
  std::string labels() const {
    std::set<std::string> names;
    for (const int64_t label : split->images.classes_of(index)) names.insert(split->images.classes[label]);
    return names.empty() ? "no label" : joined({names.begin(), names.end()});
  }
};

/// The first few pairs of one kind, and their number.
struct Pairs {
  void add(const Copy& first, const Copy& second, const std::string& first_tag,
           const std::string& second_tag) {
    constexpr int64_t most_shown = 10;
    if (++count > most_shown) return;
    const bool is_same_file =
        first.split->digests[first.index].bytes == second.split->digests[second.index].bytes;
    lines.push_back(fmt::format("  {} ({}) and {} ({}) have the same {}", first.path(), first_tag,
                                second.path(), second_tag, is_same_file ? "bytes" : "pixels"));
  }

  void report(const std::string& what, Findings& findings) const {
    if (count == 0) return;
    findings.problem(fmt::format("{} {}", counted(count, "image repeats", "images repeat"), what));
    for (const std::string& line : lines) print(line);
    if (count > std::ssize(lines))
      print(fmt::format("  and {} more", with_commas(count - std::ssize(lines))));
  }

  int64_t count = 0;
  std::vector<std::string> lines;
};

}  // namespace

Digest digest_of(data::ImageFile& file, const data::DecodedImage& image) {
  const std::hash<std::string_view> hash;
  const size_t bytes = hash(file.whole());
  // In 8 bits, dim images that differ could look alike.
  if (image.header.is_16_bit) return {bytes, bytes};
  const Tensor shown = data::upright(image.pixels, image.header.orientation);
  return {bytes, hash({static_cast<const char*>(shown.data_ptr()), static_cast<size_t>(shown.numel())}) +
                     shown.size(2)};
}

void report_copies(const std::vector<DigestedSplit>& splits, Findings& findings) {
  std::unordered_map<size_t, Copy> firsts;
  Pairs across_splits, across_labels;
  int64_t harmless = 0;
  for (const DigestedSplit& split : splits) {
    for (int64_t i = 0; i < std::ssize(split.digests); ++i) {
      if (split.digests[i].bytes == 0) continue;
      const Copy copy{&split, i};
      const auto [found, is_new] = firsts.emplace(split.digests[i].pixels, copy);
      if (is_new) continue;
      const Copy& first = found->second;
      if (first.split != &split) across_splits.add(first, copy, first.split->name, split.name);
      if (first.labels() != copy.labels()) {
        across_labels.add(first, copy, first.labels(), copy.labels());
      } else if (first.split == &split) {
        ++harmless;
      }
    }
  }
  across_splits.report("one of another split, which flatters the score", findings);
  across_labels.report("one that has another label", findings);
  if (harmless > 0)
    print(fmt::format("note: {} one of the same split and label",
                      counted(harmless, "image repeats", "images repeat")));
}

}  // namespace wick::cli
