// `wick check`: which data sets a folder holds, and what is wrong with them.
#include <fmt/format.h>

#include <algorithm>

#include "wick/base/op_error.h"
#include "wick/base/text.h"
#include "wick/cli/check_photos.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/data/cifar.h"
#include "wick/data/mnist.h"

namespace wick::cli {
namespace {

namespace fs = std::filesystem;

/// What one of the standard sets' readers makes of a folder. It keeps no pixels.
struct Reading {
  std::string title;
  std::vector<std::string> classes{};
  std::vector<SplitCounts> splits{};
  std::vector<std::string> lines{};
  std::vector<std::string> faults{};
};

template <class Set>
Reading read_as(const std::string& title, const fs::path& root) {
  Reading reading{title};
  const auto add_fault = [&](const Error& error) {
    if (std::ranges::count(reading.faults, reason(error)) == 0) reading.faults.push_back(reason(error));
  };
  for (const data::Split split : {data::Split::train, data::Split::test}) {
    try {
      const Set set(root, split);
      reading.classes = set.classes();
      SplitCounts& counts =
          reading.splits.emplace_back(SplitCounts{split == data::Split::train ? "train" : "test"});
      counts.images = set.size();
      for (const int64_t label : set.targets().template to_vector<int64_t>())
        ++counts.images_of_class[set.classes()[label]];
      const Shape shape = set.get(0)[0].shape();
      reading.lines.push_back(set.describe());
      reading.lines.push_back(fmt::format("  {} pixels high and {} wide, in {}", shape[1], shape[2],
                                          shape[0] == 1 ? "grey" : "colour"));
    } catch (const NotFoundError&) {
      continue;
    } catch (const ErrorGroup& group) {
      std::ranges::for_each(group.errors, add_fault);
    } catch (const Error& error) {
      add_fault(error);
    }
  }
  return reading;
}

bool names_fashion(const fs::path& root) {
  const auto is_fashions = [](const fs::directory_entry& entry) {
    return io::lower_case(entry.path().filename().string()).starts_with("fashion");
  };
  return std::ranges::any_of(fs::directory_iterator(root), is_fashions);
}

/// A folder such as torchvision's root may hold several.
std::vector<Reading> read_standard_sets(const fs::path& root) {
  // The two share their file names. Mnist reads Fashion-MNIST where there is only that, and tells which it
  // is.
  std::vector<Reading> readings{read_as<data::Mnist>("MNIST", root)};
  if (readings[0].classes.empty()) readings[0].title = "MNIST or Fashion-MNIST";
  if (std::ranges::count(readings[0].classes, "Sneaker") > 0) {
    readings[0].title = "Fashion-MNIST";
  } else {
    const Reading fashion = read_as<data::FashionMnist>("Fashion-MNIST", root);
    const bool is_there = !fashion.splits.empty() || names_fashion(root);
    if (is_there && (fashion.lines != readings[0].lines || fashion.faults != readings[0].faults))
      readings.push_back(fashion);
  }
  readings.push_back(read_as<data::Cifar10>("CIFAR-10", root));
  readings.push_back(read_as<data::Cifar100>("CIFAR-100", root));
  std::erase_if(readings,
                [](const Reading& reading) { return reading.splits.empty() && reading.faults.empty(); });
  return readings;
}

void print_reading(const Reading& reading, Findings& findings) {
  print(reading.title);
  for (const std::string& line : reading.lines) print(line);
  for (const std::string& fault : reading.faults) findings.problem(fault);
  print_counts(reading.splits, reading.classes);
}

}  // namespace

int check(args::Parser& parser) {
  data::OpenImagesOptions options;
  parser.add_path("--labels", "FILE", "A CSV or TSV file of the images' names and labels", options.labels);
  parser.add_switch("--labels-from-names", "Take labels from names such as cat.12.jpg",
                    options.labels_from_names);
  parser.add_switch("--no-splits", "Take every folder for a class", options.no_splits);
  const fs::path root = parser.parse()[0];
  if (!fs::exists(root)) throw Error(root.string() + " is not there");

  Findings findings;
  const bool means_photos =
      !fs::is_directory(root) || !options.labels.empty() || options.labels_from_names || options.no_splits;
  const std::vector<Reading> readings = means_photos ? std::vector<Reading>() : read_standard_sets(root);
  // Photos often come with a train.csv, which is then not MNIST's.
  const bool none_reads =
      std::ranges::all_of(readings, [](const Reading& reading) { return reading.splits.empty(); });
  if (readings.empty() || (none_reads && holds_photos(root))) {
    check_photos(root, options, findings);
  } else {
    for (const Reading& reading : readings) print_reading(reading, findings);
  }
  print(findings.problems() == 0 ? "No problems" : counted(findings.problems(), "problem"));
  return findings.problems() == 0 ? 0 : 1;
}

}  // namespace wick::cli
