#include "wick/cli/predictions_csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <vector>

#include "wick/base/numbers.h"
#include "wick/data/labels/formula.h"

namespace wick::cli {
namespace {

using data::starts_formula;

/// It is still the same file.
std::string inert_path(const std::string& path) { return starts_formula(path) ? "./" + path : path; }

/// A number such as -1 is no formula.
std::string inert_labels(const std::string& text) {
  const bool is_number = std::isfinite(parse_number<double>(text).value_or(NAN));
  return starts_formula(text) && !is_number ? "'" + text : text;
}

/// A spreadsheet that expects another separator must not split the text either.
std::string cell(const std::string& text) {
  if (text.find_first_of(",;\" \t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

PredictionsCsv::PredictionsCsv(const std::filesystem::path& path) : file_("--csv", path) {
  write("image,label,probability\n");
}

void PredictionsCsv::add(const std::string& image, std::span<const Guess> guesses) {
  std::vector<std::string> names;
  std::vector<double> probabilities;
  for (const Guess& guess : guesses) {
    names.push_back(guess.name);
    probabilities.push_back(guess.probability);
  }
  write(fmt::format("{},{},{:.6f}\n", cell(inert_path(image)),
                    cell(inert_labels(fmt::to_string(fmt::join(names, "|")))),
                    fmt::join(probabilities, "|")));
  ++rows_;
}

}  // namespace wick::cli
