#include "wick/train/logs/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace wick::training {
namespace {

constexpr std::string_view step_name = "step";
constexpr size_t most_rows = 30;

using Rows = std::map<std::string, trace::Total>;

std::string row_name(const trace::Label& label) {
  if (label.is_in_backward) return "backward: " + label.name;
  if (label.name == "backward") return "backward: other";
  return label.name == step_name ? "other" : label.name;
}

void add(trace::Total& sum, const trace::Total& part) {
  sum.calls += part.calls;
  sum.microseconds += part.microseconds;
}

/// The `most` longest, and one for the rest, with figures for one step.
std::string lines(std::string_view heading, const Rows& rows, size_t most, double steps,
                  double all_microseconds) {
  if (rows.empty()) return "";
  std::vector<std::pair<std::string, trace::Total>> sorted(rows.begin(), rows.end());
  std::ranges::sort(sorted, std::greater(), [](const auto& row) { return row.second.microseconds; });
  if (sorted.size() > most + 1) {
    sorted[most].first = fmt::format("{} others", sorted.size() - most);
    for (size_t i = most + 1; i < sorted.size(); ++i) add(sorted[most].second, sorted[i].second);
    sorted.resize(most + 1);
  }
  std::string text = fmt::format("\n{:>6} {:>10} {:>7}  {}\n", "share", "ms", "calls", heading);
  for (const auto& [name, total] : sorted) {
    text += fmt::format("{:5.1f}% {:10.3f} {:7.4g}  {}\n", 100 * total.microseconds / all_microseconds,
                        total.microseconds / 1000 / steps, static_cast<double>(total.calls) / steps, name);
  }
  return text;
}

}  // namespace

Profile::Profile(const std::filesystem::path& folder, bool resumes, Device device)
    : path_(folder / "profile.trace.json"), device_(device), recording_(path_.string()) {
  if (!resumes) std::filesystem::remove(path_);
}

void Profile::begin_step() {
  // A batch that got no loss is not a step.
  tally_.reset();
  step_.emplace(step_name);
  tally_.emplace(steps_ == 0 ? first_ : later_);
}

void Profile::end_step() {
  step_.reset();
  tally_.reset();
  ++steps_;
}

std::string Profile::table() const {
  if (steps_ == 0) return "profile: the run took no steps";
  Rows by_op;
  Rows by_shape;
  Rows by_layer;
  trace::Total all;
  for (const auto& [label, total] : steps_ > 1 ? later_ : first_) {
    add(all, total);
    add(by_op[row_name(label)], total);
    if (!label.detail.empty()) add(by_shape[label.detail + ": " + label.name], total);
    if (!label.layer.empty()) add(by_layer[label.layer], total);
  }
  const auto steps = static_cast<double>(std::max<int64_t>(steps_ - 1, 1));
  const std::string which =
      steps_ > 1 ? fmt::format("the mean of {} after the first", steps) : "the only one";
  const std::string_view caveat = device_.is_cuda() ? "these are the host's times\n" : "";
  return fmt::format("profile: a step takes {:.3f} ms, {}\n{}{}{}{}\nthe trace is {}",
                     all.microseconds / 1000 / steps, which, caveat,
                     lines("op", by_op, by_op.size(), steps, all.microseconds),
                     lines("shape", by_shape, most_rows, steps, all.microseconds),
                     lines("layer", by_layer, most_rows, steps, all.microseconds), path_.string());
}

}  // namespace wick::training
