// The `wick` tool. It exits with 2 for a bad command line, and with 1 for any other error of its own.
#include <fmt/format.h>

#include <iostream>
#include <variant>

#include "wick/base/did_you_mean.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/ops/version.h"

namespace wick::cli {
namespace {

struct Subcommand {
  std::variant<int (*)(args::Parser&), int (*)(std::span<const char* const>)> run;
  args::Syntax syntax;
};

std::vector<Subcommand> subcommands() {
  using args::Rest;
  return {
      {train, {"train", "Trains a classifier on labelled photos, and chooses whatever you leave out"}},
      {info, {"info", "Shows the devices and the libraries, and why no GPU was found", "wick info"}},
      {models,
       {"models", "Lists the ready-made models, with their image sizes and default weights", "wick models"}},
      {check, {"check", "Describes a data set, and finds its bad files", "wick check photos", {"DATA"}}},
      {inspect,
       {"inspect",
        "Shows what a weight file or a checkpoint holds",
        "wick inspect runs/photos/checkpoint.safetensors",
        {"FILE"}}},
      {convert,
       {"convert",
        "Writes a file's weights in the format that OUT's extension names",
        "wick convert runs/photos/checkpoint.safetensors photos.pt",
        {"IN", "OUT"}}},
      {eval,
       {"eval",
        "Scores a run on labelled images that it has not trained on",
        "wick eval runs/photos --data more-photos",
        {"RUN"}}},
      {predict,
       {"predict",
        "Tells the classes of images, or of all in a folder, with a run's model",
        "wick predict runs/photos new/ --csv labels.csv",
        {"RUN", "IMAGE"},
        Rest::more_of_the_last}},
      {export_run,
       {"export",
        "Writes a run's model as an ONNX file, with its preprocessing and classes",
        "wick export runs/photos photos.onnx",
        {"RUN", "FILE"}}},
      {launch,
       {"launch",
        "Runs a program once for each rank of a job",
        "wick launch --nproc 2 wick-mnist --data data",
        {"PROGRAM"},
        Rest::arguments}},
  };
}

std::string help() {
  std::string text = "Usage: wick SUBCOMMAND [--help] ...\n       wick --version\n\n";
  for (const auto& [run, syntax] : subcommands())
    text += fmt::format("  {:<10}{}\n", syntax.name, syntax.about);
  return text + "\nThe exit status is 0, 1 for a failure or for bad files, and 2 for a bad command line.\n";
}

/// `words` follow the tool's name.
int run(std::span<const char* const> words) {
  if (words.empty()) {
    std::cerr << help();
    return 2;
  }
  const std::string name = words[0];
  if (name == "--help" || name == "-h") throw args::HelpWanted(help());
  if (name == "--version") {
    print("wick " + version());
    return 0;
  }
  std::vector<std::string> known;
  for (Subcommand& subcommand : subcommands()) {
    known.push_back(subcommand.syntax.name);
    if (name != subcommand.syntax.name) continue;
    if (const auto* const program = std::get_if<1>(&subcommand.run)) return (*program)(words);
    subcommand.syntax.name = "wick " + name;
    args::Parser parser(subcommand.syntax, words);
    return std::get<0>(subcommand.run)(parser);
  }
  known.insert(known.end(), {"--help", "--version"});
  throw args::BadCommandLine(
      fmt::format("there is no subcommand \"{}\"; {}", name, args::did_you_mean(name, known)));
}

}  // namespace
}  // namespace wick::cli

int main(int argc, char** argv) {
  using namespace wick;
  int status = 0;
  try {
    status = cli::run({argv + 1, argv + argc});
  } catch (const args::HelpWanted& help) {
    std::cout << help.what();
  } catch (const args::BadCommandLine& error) {
    cli::print_error(error.what());
    return 2;
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return 1;
  }
  if (std::cout.flush()) return status;
  cli::print_error("the output could not be written");
  return 1;
}
