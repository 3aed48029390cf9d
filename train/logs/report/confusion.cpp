#include "wick/train/logs/report/confusion.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "wick/train/logs/report/text.h"

namespace wick::training::report {
namespace {

constexpr int64_t most_classes_in_a_matrix = 20;
constexpr size_t most_rows_in_a_list = 10;

struct Cell {
  int64_t truth;
  int64_t prediction;
  int64_t count;
  /// The count's share of the true class's samples.
  double share;
};

class Confusion {
 public:
  Confusion(const Tensor& counts, const std::vector<std::string>& classes)
      : size_(counts.size(0)), counts_(counts.to_vector<int64_t>()), totals_(size_) {
    for (int64_t i = 0; i < size_; ++i) names_.push_back(class_name(classes, i));
    for (int64_t i = 0; i < size_ * size_; ++i) totals_[i / size_] += counts_[i];
    for (int64_t i = 0; i < size_ * size_; ++i) {
      if (counts_[i] > 0 && i / size_ != i % size_) mistakes_.push_back(cell(i / size_, i % size_));
    }
    std::ranges::sort(mistakes_, {},
                      [](const Cell& one) { return std::tuple(-one.count, one.truth, one.prediction); });
  }

  std::string matrix() const {
    std::string html = fmt::format(R"(<div class="scroll"><table class="matrix{}{}"><tr><td></td>)",
                                   has_name_longer_than(3) ? " upright" : "", size_ > 12 ? " wide" : "");
    for (const std::string& name : names_)
      html += fmt::format(R"(<th scope="col" title="{0}"><span>{0}</span></th>)", name);
    // Mistakes have a scale of their own, or a good model's would all be blank.
    double worst = 0.1;
    for (const Cell& mistake : mistakes_) worst = std::max(worst, mistake.share);
    for (int64_t truth = 0; truth < size_; ++truth) {
      html += fmt::format("</tr>\n<tr><th scope=\"row\" title=\"{0}\"><span>{0}</span></th>", names_[truth]);
      for (int64_t prediction = 0; prediction < size_; ++prediction)
        html += shaded(cell(truth, prediction), worst);
    }
    return card("Confusion matrix", "true class down, predicted across", html + "</tr></table></div>\n");
  }

  std::string commonest_mistakes() const {
    constexpr std::string_view title = "Most confused pairs";
    if (mistakes_.empty()) return card(title, "", note("No sample was mistaken."));
    int64_t all = 0;
    for (const Cell& mistake : mistakes_) all += mistake.count;
    double longest = 0;
    for (const Cell& mistake : first_rows(mistakes_)) longest = std::max(longest, mistake.share);
    std::string rows;
    for (const Cell& mistake : first_rows(mistakes_)) {
      rows += fmt::format("<tr><td>{}</td><td>{}</td><td class=\"count\">{}</td>{}</tr>\n",
                          names_[mistake.truth], names_[mistake.prediction], with_commas(mistake.count),
                          bar("orange", mistake.share, mistake.share / longest));
    }
    return card(
        title, counted(all, "mistake") + " in all",
        list(R"(<th>Predicted</th><th class="count">Count</th><th class="count">Of class</th>)", rows));
  }

 private:
  static std::span<const Cell> first_rows(std::span<const Cell> cells) {
    return cells.first(std::min(cells.size(), most_rows_in_a_list));
  }

  bool has_name_longer_than(size_t bytes) const {
    return std::ranges::any_of(names_, [&](const std::string& name) { return name.size() > bytes; });
  }

  std::string list(std::string_view headings, std::string_view rows) const {
    return fmt::format("<table class=\"list{}\"><tr><th>True class</th>{}</tr>\n{}</table>\n",
                       has_name_longer_than(24) ? " wide" : "", headings, rows);
  }

  Cell cell(int64_t truth, int64_t prediction) const {
    const int64_t count = counts_[truth * size_ + prediction];
    return {truth, prediction, count,
            static_cast<double>(count) / static_cast<double>(std::max<int64_t>(totals_[truth], 1))};
  }

  std::string shaded(const Cell& cell, double worst) const {
    if (cell.count == 0) return R"(<td class="none">0</td>)";
    const bool is_hit = cell.truth == cell.prediction;
    return fmt::format(R"(<td class="{}" style="--share:{:.2f}" title="{} taken for {}: {}">{}</td>)",
                       is_hit ? "blue" : "orange", is_hit ? cell.share : cell.share / worst,
                       names_[cell.truth], names_[cell.prediction], percent(cell.share), cell.count);
  }

  int64_t size_;
  std::vector<int64_t> counts_;
  std::vector<int64_t> totals_;
  /// The names are HTML.
  std::vector<std::string> names_;
  /// The commonest first.
  std::vector<Cell> mistakes_;
};

}  // namespace

ConfusionCards confusion_cards(const Tensor& counts, const std::vector<std::string>& classes) {
  if (!counts.defined()) return {};
  const Confusion confusion(counts, classes);
  return {counts.size(0) <= most_classes_in_a_matrix ? confusion.matrix() : "",
          confusion.commonest_mistakes()};
}

}  // namespace wick::training::report
