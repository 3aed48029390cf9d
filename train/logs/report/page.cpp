#include "wick/train/logs/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "wick/base/atomic_file.h"
#include "wick/data/transforms/serialization.h"
#include "wick/train/logs/report/chart.h"
#include "wick/train/logs/report/class_table.h"
#include "wick/train/logs/report/confusion.h"
#include "wick/train/logs/report/mistakes.h"
#include "wick/train/logs/report/style.h"
#include "wick/train/logs/report/text.h"
#include "wick/train/metrics/by_class.h"
#include "wick/train/out_folder.h"

namespace wick::training::report {
namespace {

template <class Record>
std::vector<Point> curve(const std::vector<Record>& records, double Record::* value) {
  std::vector<Point> points;
  points.reserve(records.size());
  for (const Record& record : records) points.push_back({record.step, record.*value});
  return points;
}

/// An odd number of steps, about a twenty-fifth of the run.
int64_t smoothing_window(const History& history) { return std::ssize(history.steps) / 50 * 2 + 1; }

std::string duration(double seconds) {
  if (seconds < 59.5) return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 2 : 1);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string figure(std::string_view name, const std::string& value, const std::string& remark) {
  return fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>\n", name, value, remark);
}

std::string map_figure(double share) { return figure("mAP", percent(share), "mean average precision"); }

std::string test_figures(const std::vector<TestRecord>& tests) {
  if (tests.empty()) return "";
  const TestRecord& last = tests.back();
  const TestRecord* best = &last;
  for (const TestRecord& test : tests) best = test.accuracy > best->accuracy ? &test : best;
  return figure("Test accuracy", percent(last.accuracy),
                best == &last
                    ? "at step " + with_commas(last.step)
                    : fmt::format("best {} at step {}", percent(best->accuracy), with_commas(best->step))) +
         (std::isnan(last.mean_average_precision) ? "" : map_figure(last.mean_average_precision)) +
         figure("Test loss", rounded(last.loss), "on " + counted(last.samples, "sample"));
}

std::string result_figures(const Results& results) {
  const Evaluation& scores = results.evaluation;
  const auto [low, high] = scores.accuracy_interval();
  return figure(scores.is_multilabel ? "All labels right" : "Accuracy", percent(scores.accuracy),
                fmt::format("95% CI {:.1f}–{:.1f}%", 100 * low, 100 * high)) +
         (scores.is_multilabel
              ? map_figure(scores.mean_average_precision)
              : figure("Balanced accuracy", percent(scores.balanced_accuracy), "mean recall")) +
         figure("Samples scored", with_commas(scores.samples), escaped(results.weights));
}

std::string training_figures(const History& history) {
  if (history.steps.empty()) return figure("Steps", "0", "nothing was trained");
  const StepRecord& last = history.steps.back();
  const int64_t window = smoothing_window(history);
  const std::vector<Point> losses = curve(history.steps, &StepRecord::loss);
  return figure("Training loss", rounded(mean_of(std::span(losses).last(window))),
                window > 1 ? "over the last " + counted(window, "step") : "of the last step") +
         figure("Steps", with_commas(last.step), "in " + counted(last.epoch, "epoch")) +
         figure("Training time", duration(last.seconds),
                rounded(1000 * last.seconds / static_cast<double>(last.step)) + " ms a step");
}

std::string scalar_charts(const std::vector<ScalarRecord>& scalars, int64_t last_step) {
  constexpr size_t most_charts = 24;
  std::map<std::string, std::vector<Point>> curves;
  for (const auto& [step, tag, value] : scalars) {
    if (curves.size() < most_charts || curves.contains(tag)) curves[tag].push_back({step, value});
  }
  std::string html;
  for (const auto& [tag, points] : curves)
    html += draw({escaped(tag), "value", "blue", Scale::loss, points}, last_step);
  return html;
}

/// Where the classes are balanced, the balanced accuracy is the accuracy again.
std::string chart_of_classes(const std::vector<TestRecord>& tests, int64_t last_step) {
  const auto has_map = [](const TestRecord& test) { return !std::isnan(test.mean_average_precision); };
  const auto differs = [](const TestRecord& test) {
    return std::abs(test.balanced_accuracy - test.accuracy) > 1e-9;
  };
  if (std::ranges::any_of(tests, has_map)) {
    return draw(
        {"Test mAP", "mAP", "orange", Scale::share, curve(tests, &TestRecord::mean_average_precision)},
        last_step);
  }
  if (std::ranges::none_of(tests, differs)) return "";
  return draw({"Balanced test accuracy", "accuracy", "orange", Scale::share,
               curve(tests, &TestRecord::balanced_accuracy)},
              last_step);
}

std::string charts(const History& history) {
  const auto& [steps, tests, scalars] = history;
  const int64_t last_step =
      std::max(steps.empty() ? 0 : steps.back().step, tests.empty() ? 0 : tests.back().step);
  std::string html;
  if (!steps.empty()) {
    html += draw({"Training loss", "loss", "blue", Scale::loss, curve(steps, &StepRecord::loss),
                  smoothing_window(history)},
                 last_step);
    html += draw({"Learning rate", "rate", "green", Scale::rate, curve(steps, &StepRecord::lr)}, last_step);
  }
  if (!tests.empty()) {
    html += draw({"Test loss", "loss", "orange", Scale::loss, curve(tests, &TestRecord::loss)}, last_step);
    html += draw({"Test accuracy", "accuracy", "orange", Scale::share, curve(tests, &TestRecord::accuracy)},
                 last_step);
  }
  return html + chart_of_classes(tests, last_step) + scalar_charts(scalars, last_step);
}

/// An empty value gets no entry.
std::string fact(std::string_view name, std::string_view value) {
  return value.empty() ? ""
                       : fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped(name), escaped(value));
}

std::string configuration(const RunState& state) {
  const std::string facts =
      fact("Model", state.model_name) +
      fact("Classes", state.classes.empty() ? "" : with_commas(std::ssize(state.classes))) +
      fact("Preprocessing", data::describe_transform(state.preprocessing)) +
      fact("CPU threads", with_commas(state.threads));
  std::string flags;
  for (const auto& [name, value] : state.settings) flags += fact(name, value);
  return card("Configuration", "",
              fmt::format("<dl class=\"facts\">{}</dl><dl class=\"facts flags\">{}</dl>\n", facts, flags));
}

std::string row_of(const std::string& cards) {
  return cards.empty() ? "" : "<div class=\"cards\">\n" + cards + "</div>\n";
}

/// A checkpoint keeps only the confusion matrix of its last evaluation.
Evaluation last_evaluation(const RunState& state) {
  const Tensor& counts = state.confusion;
  if (!counts.defined() || counts.dim() != 2 || counts.size(0) != counts.size(1)) return {};
  Evaluation evaluation{.confusion = counts};
  add_class_scores(evaluation, class_counts(counts));
  return evaluation;
}

std::string class_cards(const Evaluation& evaluation, const std::vector<std::string>& classes) {
  const auto [matrix, commonest_pairs] = confusion_cards(evaluation.confusion, classes);
  return row_of(matrix + class_table(evaluation, classes) + commonest_pairs);
}

/// `figures` and `cards` are HTML.
std::string document(std::string_view kind, const std::string& name, const std::string& first_line,
                     const std::string& figures, const std::string& cards) {
  // Without an icon, a browser would ask the server for one.
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{0} · Wick</title>
<style>{1}</style>
</head>
<body>
<header><p class="kicker">Wick {5} report</p><h1>{0}</h1><p>{2}</p></header>
<main>
<dl class="figures">
{3}</dl>
{4}</main>
</body>
</html>
)",
                     escaped(name), style, escaped(first_line), figures, cards, kind);
}

}  // namespace

std::string page(const std::string& name, const std::string& first_line, const RunState& state,
                 const History& history, const std::optional<Results>& results) {
  const std::string scores = results ? result_figures(*results) : test_figures(history.tests);
  const std::string mistakes = results ? row_of(mistakes_card(results->thumbnails, state.classes)) : "";
  return document("training", name, first_line, scores + training_figures(history),
                  mistakes + row_of(charts(history)) +
                      class_cards(results ? results->evaluation : last_evaluation(state), state.classes) +
                      configuration(state));
}

std::string evaluation_page(const std::string& name, const std::string& scored, const Results& results) {
  const std::vector<std::string>& classes = results.evaluation.classes;
  return document(
      "evaluation", name, scored, result_figures(results),
      row_of(mistakes_card(results.thumbnails, classes)) + class_cards(results.evaluation, classes));
}

void write(const std::filesystem::path& folder, const std::string& first_line, const RunState& state,
           const std::optional<Results>& results) {
  const std::string html = page(folder.string(), first_line, state, read_history(folder), results);
  io::AtomicFile file("Run", folder / report_name);
  file.write(html.data(), std::ssize(html));
  file.commit();
}

}  // namespace wick::training::report
