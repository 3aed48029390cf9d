#include "wick/ops/cuda/plan_cache.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

/// Empty if there is to be no file.
std::filesystem::path cache_path() {
  if (const char* given = std::getenv("WICK_PLAN_CACHE")) return given;
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "wick"), {"HOME", ".cache/wick"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below / "conv-plans.tsv";
  }
  return {};
}

std::string to_text(const Window& window) {
  return fmt::format("{} {} {} {} {}", window.in, window.kernel, window.stride, window.padding,
                     window.dilation);
}

}  // namespace

PlanCache::PlanCache(Device device)
    : machine_(fmt::format("{}, {} multiprocessors, cuDNN {}", describe_card(device), multiprocessors(device),
                           cudnnGetVersion())),
      path_(cache_path()) {}

std::string PlanCache::key_of(const ConvProblem& problem) const {
  const auto& [batch, channels, filters, groups, rows, columns] = problem.shape;
  return fmt::format("{}\t{} {} {} {} {}\t{} {} {} {}\t{}\t{}\t", machine_, static_cast<int>(problem.pass),
                     to_string(problem.dtype), problem.allow_tf32, problem.accumulate, problem.alignment,
                     batch, channels, filters, groups, to_text(rows), to_text(columns));
}

std::optional<PlanChoice> PlanCache::find(const ConvProblem& problem) const {
  const std::string key = key_of(problem);
  std::ifstream file(path_);
  std::optional<PlanChoice> latest;
  for (std::string line; std::getline(file, line);) {
    PlanChoice choice;
    if (line.starts_with(key) &&
        std::istringstream(line.substr(key.size())) >> choice.form >> choice.position)
      latest = choice;
  }
  return latest;
}

void PlanCache::add(const ConvProblem& problem, PlanChoice choice) const {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  // A line is appended in one write, so ranks can share the file.
  std::ofstream(path_, std::ios::app)
      << fmt::format("{}{} {}\n", key_of(problem), choice.form, choice.position);
}

}  // namespace wick::cuda
