#include "wick/train/logs/report/class_table.h"

#include <fmt/format.h>

#include "wick/train/logs/report/text.h"
#include "wick/train/metrics/by_class.h"

namespace wick::training::report {

std::string class_table(const Evaluation& evaluation, const std::vector<std::string>& classes) {
  constexpr size_t most_in_their_order = 20;
  constexpr size_t most_rows = 200;
  std::vector<int64_t> labels = classes_in_play(evaluation);
  if (labels.empty()) return "";
  std::string aside = "by class";
  if (labels.size() > most_in_their_order) {
    aside = labels.size() > most_rows
                ? fmt::format("the weakest {} of {} classes", most_rows, with_commas(std::ssize(labels)))
                : fmt::format("{} classes, the weakest first", labels.size());
    labels = weakest_of(labels, evaluation, most_rows);
  }
  const auto score = [](std::string_view colour, double share) { return bar(colour, share, share); };
  std::string rows;
  for (const int64_t label : labels) {
    rows += fmt::format("<tr><td>{}</td><td class=\"count\">{}</td>{}{}{}</tr>\n", class_name(classes, label),
                        with_commas(evaluation.support[label]), score("green", evaluation.precision[label]),
                        score("blue", evaluation.recall[label]),
                        evaluation.is_multilabel ? score("orange", evaluation.average_precision[label]) : "");
  }
  return card("Precision and recall", aside,
              fmt::format(R"(<div class="scroll tall"><table class="list scores"><tr><th>Class</th>)"
                          R"(<th class="count">Samples</th><th class="count">Precision</th>)"
                          "<th class=\"count\">Recall</th>{}</tr>\n{}</table></div>\n",
                          evaluation.is_multilabel ? R"(<th class="count">AP</th>)" : "", rows));
}

}  // namespace wick::training::report
