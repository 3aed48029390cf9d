// `wick predict`: the likeliest classes of each image.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <numeric>

#include "wick/base/utf8.h"
#include "wick/cli/classify_files.h"
#include "wick/cli/predictions_csv.h"
#include "wick/cli/serving.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/data/images/folder_tree.h"
#include "wick/tensor/error.h"

namespace wick::cli {
namespace {

/// The files that the operands name. What cannot be listed is reported at once.
class ImagesToPredict {
 public:
  explicit ImagesToPredict(std::span<const std::string> operands) {
    for (const std::string& operand : operands) {
      if (std::error_code unreadable; !std::filesystem::is_directory(operand, unreadable)) {
        paths_.push_back(operand);
        continue;
      }
      const std::pair before(paths_.size(), problems_);
      add(data::Folder("predict", operand, {}));
      if (std::pair(paths_.size(), problems_) == before) report(operand + ": it holds no images");
    }
  }

  const std::vector<std::string>& paths() const { return paths_; }
  bool is_complete() const { return problems_ == 0; }

 private:
  void add(const data::Folder& folder) {
    try {
      for (const std::string_view name : folder.images()) paths_.push_back(folder.path_of(name));
    } catch (const Error& error) {
      return report(reason(error));
    }
    for (const data::Folder& inner : folder.contents().folders) add(inner);
  }

  void report(const std::string& problem) {
    print_error(problem);
    ++problems_;
  }

  std::vector<std::string> paths_;
  int64_t problems_ = 0;
};

/// The `top` likeliest, with the likeliest first. Without `top`, those that are over 0.5.
std::vector<Guess> likeliest(const training::Classifier& classifier, const std::vector<double>& probabilities,
                             std::optional<int64_t> top) {
  std::vector<int64_t> labels(probabilities.size());
  std::iota(labels.begin(), labels.end(), 0);
  const int64_t count = top ? std::min<int64_t>(*top, std::ssize(labels))
                            : std::ranges::count_if(probabilities, [](double one) { return one > 0.5; });
  std::ranges::partial_sort(labels, labels.begin() + count, {},
                            [&](int64_t label) { return std::pair(-probabilities[label], label); });
  std::vector<Guess> guesses;
  for (const int64_t label : std::span(labels).first(count))
    guesses.push_back({name_of_class(classifier, label), label, probabilities[label]});
  return guesses;
}

void print_as_text(const Classified& answer, const std::vector<Guess>& guesses) {
  print(answer.image);
  for (const Guess& guess : guesses) print(fmt::format("{:8.2f}%  {}", 100 * guess.probability, guess.name));
  if (guesses.empty()) print("   no class is over 50%");
}

std::string as_json(const Classified& answer, const std::vector<Guess>& guesses) {
  std::vector<std::string> objects;
  for (const auto& [name, label, probability] : guesses) {
    objects.push_back(fmt::format(R"({{"class": {}, "label": {}, "probability": {:.9g}}})",
                                  io::json_string(name), label, probability));
  }
  return fmt::format(R"({{"image": {}, {}}})", io::json_string(answer.image),
                     answer.probabilities.empty() ? "\"error\": " + io::json_string(answer.error)
                                                  : "\"predictions\": [" + joined(objects) + "]");
}

}  // namespace

int predict(args::Parser& parser) {
  std::optional<int64_t> top;
  bool json = false;
  std::filesystem::path csv_path;
  parser.add_number<int64_t>("--top",
                             "Classes to show for each image (default: 5; of several labels, those over 50%)",
                             top, 1, std::numeric_limits<int32_t>::max());
  parser.add_switch("--json", "Print a JSON array, with an object for each image", json);
  parser.add_path("--csv", "FILE", "Write each image's label to this file, in place of printing it",
                  csv_path);
  ServingFlags serving(parser);
  const std::vector<std::string> operands = parser.parse();
  const training::Classifier classifier(operands[0], serving.options());
  const bool is_multilabel = classifier.task() == training::Task::multilabel;
  if (!top && !is_multilabel) top = 5;

  const ImagesToPredict images({operands.begin() + 1, operands.end()});
  std::optional<PredictionsCsv> csv;
  if (!csv_path.empty()) {
    serving.check_output(csv_path, operands[0], images.paths());
    csv.emplace(csv_path);
  }

  int status = images.is_complete() ? 0 : 1;
  size_t left = images.paths().size();
  if (json) std::cout << "[\n";
  classify_files(classifier, images.paths(), serving.batch_elements(), [&](const Classified& answer) {
    const std::vector<Guess> guesses = likeliest(classifier, answer.probabilities, top);
    if (json) print(as_json(answer, guesses) + (--left > 0 ? "," : ""));
    if (answer.probabilities.empty()) {
      print_error(answer.image + ": " + answer.error);
      status = 1;
    } else if (csv) {
      csv->add(answer.image,
               likeliest(classifier, answer.probabilities, is_multilabel ? std::nullopt : std::optional(1)));
    } else if (!json) {
      print_as_text(answer, guesses);
    }
  });
  if (json) std::cout << "]\n";
  if (!csv) return status;
  if (csv->rows() == 0) throw Error("no image was classified, so " + csv_path.string() + " was not written");
  csv->commit();
  if (!json) print(fmt::format("wrote {} to {}", counted(csv->rows(), "row"), csv_path.string()));
  return status;
}

}  // namespace wick::cli
