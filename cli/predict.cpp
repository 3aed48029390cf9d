// `wick predict`: the likeliest classes of each image.
#include <fmt/format.h>

#include <cmath>
#include <iostream>

#include "wick/base/op_error.h"
#include "wick/base/utf8.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/train/classifier.h"

namespace wick::cli {
namespace {

struct Guess {
  std::string name;
  int64_t label;
  double probability;
};

struct Answer {
  std::string image;
  /// The likeliest first.
  std::vector<Guess> guesses{};
  /// Why there are none, without the image's name.
  std::string error{};
};

Answer classify(const training::Classifier& classifier, const std::string& image, int64_t top) {
  Answer answer{image};
  try {
    const Tensor probabilities = classifier.probabilities(image);
    if (!std::isfinite(probabilities.sum().item())) return {image, {}, "the model's scores are not finite"};
    const std::vector<std::string>& classes = classifier.classes();
    const Tensor best = probabilities.topk(std::min(top, probabilities.numel())).indices;
    for (const int64_t label : best.to_vector<int64_t>()) {
      answer.guesses.push_back({classes.empty() ? std::to_string(label) : classes[label], label,
                                probabilities.select(0, label).item()});
    }
  } catch (const FileError& error) {
    answer.error = error.reason;
  } catch (const Error& error) {
    answer.error = reason(error);
  }
  return answer;
}

void print_as_text(const Answer& answer) {
  if (answer.guesses.empty()) return;
  print(answer.image);
  for (const Guess& guess : answer.guesses)
    print(fmt::format("{:8.2f}%  {}", 100 * guess.probability, guess.name));
}

std::string as_json(const Answer& answer) {
  std::vector<std::string> guesses;
  for (const auto& [name, label, probability] : answer.guesses) {
    guesses.push_back(fmt::format(R"({{"class": {}, "label": {}, "probability": {:.9g}}})",
                                  io::json_string(name), label, probability));
  }
  return fmt::format(R"({{"image": {}, {}}})", io::json_string(answer.image),
                     guesses.empty() ? "\"error\": " + io::json_string(answer.error)
                                     : "\"predictions\": [" + joined(guesses) + "]");
}

}  // namespace

int predict(args::Parser& parser) {
  int64_t top = 5;
  bool json = false;
  std::string device = "auto";
  parser.add_number<int64_t>("--top", "Classes to show for each image", top, 1,
                             std::numeric_limits<int32_t>::max());
  parser.add_switch("--json", "Print a JSON array, with an object for each image", json);
  parser.add_text("--device", "Where to run; auto takes a GPU if there is one", device);
  parser.limit_to("--device", {"auto", "cpu", "cuda"});
  std::string task;
  parser.add_text("--task", "Whether an image has one class or several (default: as the run trained)", task);
  parser.limit_to("--task", {"multiclass", "multilabel"});
  const std::vector<std::string> operands = parser.parse();
  const bool on_gpu = device == "cuda" || (device == "auto" && is_available(Device::cuda()));
  training::ClassifierOptions options{.device = on_gpu ? Device::cuda() : Device::cpu()};
  if (!task.empty())
    options.task = task == "multilabel" ? training::Task::multilabel : training::Task::multiclass;
  const training::Classifier classifier(operands[0], options);

  int status = 0;
  if (json) std::cout << "[\n";
  for (size_t i = 1; i < operands.size(); ++i) {
    const Answer answer = classify(classifier, operands[i], top);
    if (answer.guesses.empty()) {
      print_error(answer.image + ": " + answer.error);
      status = 1;
    }
    json ? print(as_json(answer) + (i + 1 < operands.size() ? "," : "")) : print_as_text(answer);
  }
  if (json) std::cout << "]\n";
  return status;
}

}  // namespace wick::cli
