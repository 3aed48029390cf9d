// `wick eval`: how well a run does on labelled images that it has not trained on.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "wick/base/atomic_file.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"
#include "wick/cli/serving.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/cli/unseen_images.h"
#include "wick/nn/lambda.h"
#include "wick/ops/binary.h"
#include "wick/ops/unary.h"
#include "wick/tensor/error.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/logs/report/page.h"
#include "wick/train/logs/report/text.h"
#include "wick/train/metrics/by_class.h"

namespace wick::cli {
namespace {

using training::Evaluation;
using training::Mistake;

/// It goes by the classifier's probabilities, so that it scores what `wick predict` answers.
Evaluation score(const training::Classifier& classifier, const std::shared_ptr<const data::Dataset>& images,
                 int64_t batch_elements, int64_t most_mistakes) {
  nn::Lambda logits([&](const Tensor& batch) {
    const Tensor probabilities =
        clamp(classifier.probabilities_of_prepared(batch).to(DType::float64), 1e-300, 1 - 1e-15);
    return log(classifier.task() == training::Task::multilabel ? probabilities / (1 - probabilities)
                                                               : probabilities);
  });
  logits.set_class_names(classifier.classes());
  const int64_t batch_size = std::clamp<int64_t>(batch_elements / images->get(0)[0].numel(), 1, 256);
  Evaluation result = training::evaluate(logits, data::Loader(images, {.batch_size = batch_size}),
                                         dist::World(), {.most_mistakes = most_mistakes});
  if (!std::isfinite(result.loss)) throw Error("the model's scores are not finite");
  return result;
}

std::string share_text(double share) { return std::isnan(share) ? "-" : training::report::percent(share); }

void print_summary(const Evaluation& result) {
  const auto line = [](std::string_view name, double share, const std::string& remark) {
    print(fmt::format("{:<18}{:>8}  {}", name, share_text(share), remark));
  };
  const auto [low, high] = result.accuracy_interval();
  line(result.is_multilabel ? "all labels right" : "accuracy", result.accuracy,
       fmt::format("{} of {}; the 95% interval is {:.1f}% to {:.1f}%",
                   with_commas(std::llround(result.accuracy * static_cast<double>(result.samples))),
                   with_commas(result.samples), 100 * low, 100 * high));
  if (result.is_multilabel)
    return line("mAP", result.mean_average_precision, "the mean of the classes' average precision");
  line("balanced accuracy", result.balanced_accuracy, "the mean of the classes' recall");
}

void print_classes(const Evaluation& result) {
  constexpr size_t most_rows = 100;
  std::vector<int64_t> labels = training::classes_in_play(result);
  const std::string heading = labels.size() > most_rows
                                  ? fmt::format("class (the weakest {} of {})", most_rows, labels.size())
                                  : "class";
  if (labels.size() > most_rows) labels = training::weakest_of(labels, result, most_rows);
  const auto row = [&](auto precision, auto recall, auto average_precision, auto samples, auto name) {
    print(fmt::format("{:>9}{:>9}{}{:>9}  {}", precision, recall,
                      result.is_multilabel ? fmt::format("{:>9}", average_precision) : "", samples, name));
  };
  print("");
  row("precision", "recall", "AP", "images", heading);
  for (const int64_t label : labels) {
    row(share_text(result.precision[label]), share_text(result.recall[label]),
        result.is_multilabel ? share_text(result.average_precision[label]) : "",
        with_commas(result.support[label]), result.classes[label]);
  }
}

void print_mistakes(const Evaluation& result, const data::Dataset& images) {
  if (result.mistakes.empty()) return;
  print("");
  print("most confident mistakes");
  for (const auto& [index, label, prediction, probability] : result.mistakes) {
    print(
        fmt::format("{:>9}  {}, but {}: {}", share_text(probability),
                    prediction == Mistake::none ? "no " + result.classes[label] : result.classes[prediction],
                    label == Mistake::none ? "not labelled so" : "labelled " + result.classes[label],
                    training::name_of_sample(images, index)));
  }
}

std::string json_share(double share) { return std::isnan(share) ? "null" : fmt::to_string(share); }

void print_as_json(const Evaluation& result, const UnseenImages& unseen) {
  const auto name = [&](int64_t label) {
    return label == Mistake::none ? "null" : io::json_string(result.classes[label]);
  };
  std::vector<std::string> classes;
  for (int64_t label = 0; label < std::ssize(result.support); ++label) {
    classes.push_back(fmt::format(
        R"({{"class": {}, "samples": {}, "precision": {}, "recall": {}{}}})", name(label),
        result.support[label], json_share(result.precision[label]), json_share(result.recall[label]),
        result.is_multilabel ? R"(, "average_precision": )" + json_share(result.average_precision[label])
                             : ""));
  }
  std::vector<std::string> mistakes;
  for (const auto& [index, label, prediction, probability] : result.mistakes) {
    mistakes.push_back(fmt::format(R"({{"image": {}, "label": {}, "prediction": {}, "probability": {:.9g}}})",
                                   io::json_string(training::name_of_sample(*unseen.images, index)),
                                   name(label), name(prediction), probability));
  }
  std::vector<std::string> notes;
  for (const std::string& note : unseen.notes) notes.push_back(io::json_string(note));
  const auto [low, high] = result.accuracy_interval();
  std::cout << fmt::format(
      R"({{"samples": {}, "accuracy": {}, "accuracy_interval": [{}, {}], "{}": {},
"classes": [{}],
"mistakes": [{}],
"data": {}, "notes": [{}]}}
)",
      result.samples, result.accuracy, low, high,
      result.is_multilabel ? "mean_average_precision" : "balanced_accuracy",
      json_share(result.is_multilabel ? result.mean_average_precision : result.balanced_accuracy),
      joined(classes), joined(mistakes), io::json_string(unseen.images->describe()), joined(notes));
}

std::string report_page(const std::string& run, const training::Classifier& classifier,
                        const UnseenImages& unseen, const Evaluation& result) {
  std::string scored = unseen.images->describe();
  for (const std::string& note : unseen.notes) scored += "; " + note;
  return training::report::evaluation_page(
      run, scored,
      {result, training::report::draw_thumbnails(classifier.model(), *unseen.images, result),
       "with " + training::served_file("eval", run).filename().string()});
}

}  // namespace

int eval(args::Parser& parser) {
  DataFlags data;
  bool json = false;
  int64_t most_mistakes = training::MetricsOptions().most_mistakes;
  std::filesystem::path report_path;
  parser.add_path("--data", "PATH", "Labelled images (default: those that the run held out)", data.data);
  parser.add_path("--labels", "FILE", "A CSV or TSV file of the images' names and labels", data.labels);
  parser.add_switch("--labels-from-names", "Take labels from names such as cat.12.jpg",
                    data.labels_from_names);
  parser.add_switch("--skip-bad-images", "Leave out files that cannot be decoded", data.skip_bad_images);
  parser.add_number<int64_t>("--mistakes", "How many of the most confident mistakes to list", most_mistakes,
                             0, std::numeric_limits<int32_t>::max());
  parser.add_switch("--json", "Print one JSON object", json);
  parser.add_path("--report", "FILE", "Also write an .html page, with pictures of the mistakes", report_path);
  ServingFlags serving(parser);
  const std::string run = parser.parse()[0];
  if (const std::string ending = io::lower_case(report_path.extension().string());
      !report_path.empty() && ending != ".html" && ending != ".htm")
    throw args::BadCommandLine("--report: its name must end in .html");

  const training::Classifier classifier(run, serving.options());
  std::optional<io::AtomicFile> report;
  if (!report_path.empty()) {
    serving.check_output(report_path, run, std::vector<std::string>{data.data, data.labels});
    report.emplace("--report", report_path);
  }
  const UnseenImages unseen = open_unseen(run, classifier, data);
  if (!json) print(unseen.images->describe());
  for (const std::string& note : unseen.notes) json ? print_error(note) : print(note);

  Evaluation result = score(classifier, unseen.images, serving.batch_elements(), most_mistakes);
  result.classes = classifier.classes();
  if (json) {
    print_as_json(result, unseen);
  } else {
    print("");
    print_summary(result);
    print_classes(result);
    print_mistakes(result, *unseen.images);
  }
  if (!report) return 0;
  const std::string page = report_page(run, classifier, unseen, result);
  report->write(page.data(), std::ssize(page));
  report->commit();
  return 0;
}

}  // namespace wick::cli
