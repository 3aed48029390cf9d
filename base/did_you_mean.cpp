#include "wick/base/did_you_mean.h"

#include <algorithm>
#include <cctype>

namespace wick::args {
namespace {

/// This is longer than any flag, and short enough to compare.
constexpr size_t longest_word = 64;

/// The word without case, dashes and underscores.
std::string letters_of(std::string_view word) {
  std::string letters;
  for (const unsigned char letter : word.substr(0, longest_word)) {
    if (letter != '-' && letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

/// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& known) {
  const std::string typed = letters_of(word);
  const std::string* best = nullptr;
  size_t least = typed.size() / 3 + 1;
  for (const std::string& candidate : known) {
    const std::string letters = letters_of(candidate);
    size_t distance = edit_distance(typed, letters);
    // People type --batch for --batch-size, and --num-workers for --workers.
    const bool is_part = letters.starts_with(typed) || (letters.size() > 3 && typed.ends_with(letters));
    if (is_part) distance = std::min<size_t>(distance, 1);
    if (distance >= least) continue;
    least = distance;
    best = &candidate;
  }
  return best != nullptr ? "did you mean " + *best + "?" : "see --help";
}

}  // namespace wick::args
