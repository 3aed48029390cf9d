#include <gmock/gmock.h>

#include <cmath>

#include "wick/base/numbers.h"
#include "wick/tensor/creation.h"
#include "wick/train/logs/report/axis.h"
#include "wick/train/logs/report/page.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using training::report::Axis;
using Texts = std::vector<std::string>;

Texts all_between(const std::string& text, const std::string& open, const std::string& close) {
  Texts found;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    found.push_back(text.substr(at, text.find(close, at) - at));
  }
  return found;
}

Texts labels(const Axis& axis) {
  Texts texts;
  for (const Axis::Tick& tick : axis.ticks) texts.push_back(tick.label);
  return texts;
}

struct Report : testing::Test {
  void add_steps(int64_t count, double (*loss_at)(double)) {
    for (int64_t step = 1; step <= count; ++step) {
      const auto at = static_cast<double>(step);
      history.steps.push_back({step, 1, loss_at(at), 0.1, at / 4});
    }
  }

  /// Every page must be small, closed, whole in itself, and free of numbers that are none.
  std::string page(const std::string& name = "run") const {
    std::string html = training::report::page(name, name, state, history, results);
    EXPECT_LT(html.size(), 120'000);
    const std::string body = all_between(html, "<body>", "</body>").at(0);
    Texts open;
    for (const std::string& tag : all_between(body, "<", ">")) {
      if (tag.starts_with('/')) {
        EXPECT_EQ(open.at(open.size() - 1), tag.substr(1));
        open.pop_back();
      } else if (!tag.ends_with('/')) {
        open.push_back(tag.substr(0, tag.find(' ')));
      }
    }
    EXPECT_THAT(open, testing::IsEmpty());
    for (const char* banned : {"nan", "inf", "href"}) EXPECT_THAT(body, Not(HasSubstr(banned)));
    EXPECT_THAT(all_between(body, "src=\"", ","), testing::Each("data:image/jpeg;base64"));
    for (const char* banned : {"<script", "url(", "@import", "://"})
      EXPECT_THAT(html, Not(HasSubstr(banned)));
    return html;
  }

  Texts titles() const { return all_between(page(), "<h2>", "</h2>"); }
  Texts paths() const { return all_between(page(), " d=\"", "\""); }

  training::RunState state;
  training::History history;
  std::optional<training::report::Results> results;
};

TEST(ReportAxis, HasRoundTicks) {
  EXPECT_THAT(labels(Axis::of_steps(0)), ElementsAre("0", "1"));
  EXPECT_THAT(labels(Axis::of_steps(469)), ElementsAre("0", "100", "200", "300", "400"));
  EXPECT_THAT(labels(Axis::of_steps(1e6)), ElementsAre("0", "200k", "400k", "600k", "800k", "1M"));
  EXPECT_THAT(labels(Axis::linear(0.31, 0.7)), ElementsAre("0.3", "0.4", "0.5", "0.6", "0.7"));
  EXPECT_THAT(labels(Axis::linear(-3, -3)), ElementsAre("-3", "-2.5", "-2", "-1.5", "-1", "-0.5", "0"));
  EXPECT_THAT(labels(Axis::logarithmic(0.02, 2.3)), ElementsAre("0.03", "0.1", "0.3", "1"));
  EXPECT_THAT(labels(Axis::logarithmic(1e-7, 5)), ElementsAre("1e-06", "0.0001", "0.01", "1"));
  EXPECT_DOUBLE_EQ(Axis::logarithmic(0.01, 100).place(1), 0.5);
}

TEST(ReportAxis, CopesWithAnyRange) {
  const std::vector<double> ends = {-1.7e308, -1,        0,     5e-324, 1e-199, 1e-9,
                                    1,        1 + 1e-15, 1.002, 3e38,   1.7e308};
  for (size_t i = 0; i < ends.size(); ++i) {
    for (size_t j = i; j < ends.size(); ++j) {
      for (const auto make : {Axis::linear, ends[i] > 0 ? Axis::logarithmic : Axis::linear}) {
        const Axis axis = make(ends[i], ends[j]);
        Texts texts = labels(axis);
        SCOPED_TRACE(testing::PrintToString(texts));
        EXPECT_THAT(texts.size(), AllOf(testing::Ge(2), testing::Le(9)));
        EXPECT_TRUE(std::ranges::adjacent_find(texts) == texts.end());
        EXPECT_THAT(axis.place(ends[i]), AllOf(testing::Ge(0), testing::Le(axis.place(ends[j]))));
        EXPECT_LE(axis.place(ends[j]), 1);
      }
    }
  }
}

TEST_F(Report, ShowsOnlyWhatTheRunHas) {
  EXPECT_THAT(titles(), ElementsAre("Configuration"));
  history.tests = {{0, 2.5, 0.125, 8}};
  EXPECT_THAT(titles(), ElementsAre("Test loss", "Test accuracy", "Configuration"));
  history.tests.clear();
  add_steps(1, [](double) { return 2.0; });
  EXPECT_THAT(titles(), ElementsAre("Training loss", "Learning rate", "Configuration"));
  EXPECT_THAT(page(), HasSubstr(R"(<circle cx="100.00%" cy="0.00%")"));
}

TEST_F(Report, HasTheHeadlineFigures) {
  add_steps(300, [](double step) { return step; });
  history.tests = {{100, 1, 0.75, 2000}, {300, 0.123456, 0.5, 2000}};
  EXPECT_THAT(all_between(page(), "<dd>", "</dd>"),
              testing::IsSupersetOf(
                  {"50.00%<small>best 75.00% at step 100</small>", "0.1235<small>on 2,000 samples</small>",
                   "294<small>over the last 13 steps</small>", "300<small>in 1 epoch</small>",
                   "1 min 15 s<small>250 ms a step</small>"}));
}

TEST_F(Report, LeavesGapsForLossesThatAreNotFinite) {
  add_steps(4, [](double step) { return step == 3 ? NAN : step; });
  history.tests = {{4, INFINITY, NAN, 1}};
  EXPECT_EQ(paths().at(0), "M25.00 100.00h0L50.00 66.67M100.00 0.00h0");
  EXPECT_THAT(page(), HasSubstr("left out: 1 value."));
  history.steps.clear();
  add_steps(5000, [](double step) { return step > 2500 ? NAN : step; });
  EXPECT_THAT(page(), HasSubstr("left out: 2,500 values."));
}

TEST_F(Report, KeepsOneSpikeInAMillionSteps) {
  add_steps(1'000'000, [](double step) { return step == 654'321 ? 6 : 2 + std::sin(step); });
  const Texts lines = paths();
  EXPECT_THAT(lines.at(0), HasSubstr("L65.43 0.00"));
  // The mean is 2, on an axis from 1 to 6.
  EXPECT_THAT(lines.at(1), testing::EndsWith("L100.00 80.00"));
}

TEST_F(Report, HasAMatrixWithARowForEachTrueClass) {
  state.classes = {"cat", "dog"};
  state.confusion = tensor({6, 2, 0, 5}).reshape({2, 2});
  EXPECT_THAT(titles(), ElementsAre("Confusion matrix", "Precision and recall", "Most confused pairs",
                                    "Configuration"));
  EXPECT_THAT(
      all_between(page(), "<th scope=\"row\"", "</tr>"),
      ElementsAre(HasSubstr("cat taken for dog: 25.00%\">2<"), HasSubstr("dog taken for dog: 100.00%\">5<")));
  state.confusion = zeros({10, 10}, {DType::int64});
  EXPECT_THAT(page(), AllOf(HasSubstr("<span>9</span>"), HasSubstr("No sample was mistaken")));
  state.confusion = ones({2, 3});
  EXPECT_THAT(titles(), ElementsAre("Configuration"));
}

TEST_F(Report, ListsTheWorstOfManyClasses) {
  for (const int64_t classes : {100, 1000}) {
    state.confusion = ones({classes, classes}, {DType::int64});
    state.confusion.select(0, 70).select(0, 7).fill_(50);
    EXPECT_THAT(titles(), ElementsAre("Precision and recall", "Most confused pairs", "Configuration"));
    const Texts rows = all_between(page(), "<tr><td>", "</tr>");
    const size_t listed = std::min<size_t>(classes, 200);
    ASSERT_EQ(rows.size(), listed + 10);
    EXPECT_THAT(rows[0], testing::StartsWith("70</td><td class=\"count\">" + with_commas(classes + 49)));
    EXPECT_THAT(rows[listed], testing::StartsWith("70</td><td>7</td><td class=\"count\">50<"));
  }
}

TEST_F(Report, ShowsTheRecordedResultsInPlaceOfTheLastTest) {
  state.classes = {"cat", "dog"};
  state.confusion = tensor({6, 2, 0, 5}).reshape({2, 2});
  history.tests = {{9, 1, 0.5, 40, 0.25}};
  results = {{.accuracy = 0.95,
              .samples = 40,
              .confusion = tensor({30, 0, 2, 8}).reshape({2, 2}),
              .balanced_accuracy = 0.9,
              .precision = {0.9375, 1},
              .recall = {1, 0.8},
              .support = {30, 10}},
             {{{3, 1, 0, 0.75}, "photos/dog/rex.jpg", "foob", "fooba"}},
             "best weights"};
  EXPECT_THAT(titles(), ElementsAre("Most confident mistakes", "Test loss", "Test accuracy",
                                    "Balanced test accuracy", "Confusion matrix", "Precision and recall",
                                    "Most confused pairs", "Configuration"));
  EXPECT_THAT(all_between(page(), "<dd>", "</dd>"),
              testing::IsSupersetOf({"95.00%<small>95% CI 83.5–98.6%</small>",
                                     "90.00%<small>mean recall</small>", "40<small>best weights</small>"}));
  // As in RFC 4648.
  EXPECT_THAT(all_between(page(), "base64,", "\""), ElementsAre("Zm9vYg==", "Zm9vYmE="));
  EXPECT_THAT(page(),
              AllOf(HasSubstr(">cat</b><span>75.00%<"), HasSubstr(">labelled dog<"), HasSubstr(">rex.jpg<"),
                    HasSubstr("dog taken for cat: 20.00%"), Not(HasSubstr("cat taken for dog"))));
  EXPECT_THAT(all_between(page(), "<tr><td>dog</td>", "</tr>").at(0),
              testing::ContainsRegex(">10<.*>100.00%<.*>80.00%<"));
}

TEST_F(Report, TellsAMissedLabelFromOneThatIsNotThere) {
  constexpr int64_t none = training::Mistake::none;
  state.classes = {"sky", "sea"};
  history.tests = {{.step = 9, .mean_average_precision = 0.625}};
  EXPECT_THAT(page(), AllOf(HasSubstr("62.50%<small>mean average"), HasSubstr("<h2>Test mAP")));
  results = {{.precision = {NAN, 0},
              .recall = {0, NAN},
              .support = {1, 0},
              .is_multilabel = true,
              .average_precision = {0.125, NAN},
              .mean_average_precision = 0.125},
             {{{0, 0, none, 0.75}, "a", "x"}, {{1, none, 1, 0.5}, "b", "x"}}};
  EXPECT_THAT(all_between(page(), "<figcaption>", "</figcaption>"),
              ElementsAre(testing::ContainsRegex(">no sky<.*>labelled sky<"),
                          testing::ContainsRegex(">sea<.*>not labelled so<")));
  EXPECT_THAT(page(), AllOf(HasSubstr("12.50%<small>mean average"), HasSubstr("12.50%</td></tr>")));
}

TEST_F(Report, KeepsUsersTextAsText) {
  const std::string text = "<b>\"R&D\" {0} größe \xE9\x1B";
  state.classes = {text, text};
  state.settings = {{text, text}};
  state.model_name = state.preprocessing = text;
  results = {
      {.precision = {1, 1}, .recall = {1, 1}, .support = {1, 1}}, {{{0, 0, 1, 0.5}, text, "image"}}, text};
  for (const int64_t classes : {2, 30}) {
    results->evaluation.confusion = ones({classes, classes}, {DType::int64});
    const std::string html = page(text);
    const size_t uses = all_between(html, "größe", " ").size();
    EXPECT_GE(uses, 10);
    EXPECT_EQ(all_between(html, "&lt;b&gt;&quot;R&amp;D&quot; {0} größe \uFFFD\uFFFD", " ").size(), uses);
  }
}

}  // namespace
}  // namespace wick::test
