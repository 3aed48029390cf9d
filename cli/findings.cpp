#include "wick/cli/findings.h"

#include <fmt/format.h>

#include "wick/cli/text.h"

namespace wick::cli {

void Findings::problem(const std::string& text) {
  ++problems_;
  print("problem: " + text);
}

void print_counts(const std::vector<SplitCounts>& splits, const std::vector<std::string>& classes) {
  if (splits.empty()) return;
  const auto print_cells = [&](const auto& cell_of, const std::string& label) {
    std::string line;
    for (const SplitCounts& split : splits) line += fmt::format("{:>11}", cell_of(split));
    print(line + "  " + label);
  };
  print_cells([](const SplitCounts& split) { return split.name; }, "class");
  for (const std::string& name : classes) {
    const auto count = [&](const SplitCounts& split) {
      return with_commas(split.images_of_class.contains(name) ? split.images_of_class.at(name) : 0);
    };
    print_cells(count, name);
  }
  const auto total = [](const SplitCounts& split) { return with_commas(split.images); };
  print_cells(total, "in all, of " + counted(std::ssize(classes), "class", "classes"));
}

}  // namespace wick::cli
