#include "wick/train/population/search_state.h"

#include <fmt/format.h>

#include "wick/base/atomic_file.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::training {
namespace {

/// A trial's row is its source, score and step, and then its values.
constexpr int64_t leading_columns = 3;

/// Without its dashes, a flag cannot be taken for a formula.
std::string column_name(const std::string& flag) {
  std::string escaped;
  for (const char letter : flag.substr(std::min(flag.find_first_not_of("-=+@"), flag.size())))
    escaped.append(letter == '"' ? 2 : 1, letter);
  return fmt::format("\"{}\"", escaped);
}

}  // namespace

StateDict SearchState::state_dict() const {
  std::vector<double> cells;
  for (const std::vector<Trial>& round : rounds) {
    for (const Trial& trial : round) {
      cells.insert(cells.end(),
                   {static_cast<double>(trial.source), trial.score, static_cast<double>(trial.step)});
      cells.insert(cells.end(), trial.values.begin(), trial.values.end());
    }
  }
  return {{"definition", pack_texts({definition})},
          {"rounds", tensor(cells).reshape({std::ssize(rounds), std::ssize(rounds.front()), -1})},
          {"must_copy", full({}, must_copy)},
          {"settings", pack_settings(settings)},
          {"directory", pack_texts({directory})},
          {"arguments", pack_texts(arguments)}};
}

void SearchState::load_state_dict(const StateDict& state) {
  if (const std::vector<std::string> saved = unpack_texts(state.at("definition"));
      saved != std::vector{definition})
    fail("--resume", "the search was of {}, but is now of {}", saved.empty() ? "" : saved[0], definition);
  const Tensor& table = state.at("rounds");
  rounds.assign(table.size(0), {});
  for (int64_t round = 0; round < table.size(0); ++round) {
    for (int64_t trial = 0; trial < table.size(1); ++trial) {
      const std::vector<double> row = table.select(0, round).select(0, trial).to_vector<double>();
      rounds[round].push_back({.values = {row.begin() + leading_columns, row.end()},
                               .source = static_cast<int64_t>(row[0]),
                               .score = row[1],
                               .step = static_cast<int64_t>(row[2])});
    }
  }
  must_copy = state.at("must_copy").item<bool>();
  arguments = state.contains("arguments") ? unpack_texts(state.at("arguments")) : std::vector<std::string>();
}

void write_table(const SearchState& record, const PopulationOptions& options,
                 const std::filesystem::path& path) {
  std::string text = "round,trial,copied_from,step,score";
  for (const Hyperparameter& parameter : options.hyperparameters)
    text += fmt::format(",{}", column_name(parameter.flag));
  for (size_t round = 0; round < record.rounds.size(); ++round) {
    for (size_t i = 0; i < record.rounds[round].size(); ++i) {
      const Trial& trial = record.rounds[round][i];
      text += fmt::format("\n{},{},{},{},{}", round + 1, i,
                          trial.source < 0 ? "" : std::to_string(trial.source), trial.step, trial.score);
      for (const double value : trial.values) text += fmt::format(",{}", value);
    }
  }
  text += '\n';
  io::AtomicFile file("train_population", path);
  file.write(text.data(), std::ssize(text));
  file.commit();
}

}  // namespace wick::training
