#include "wick/ops/cuda/plan_cache.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "wick/base/user_folders.h"
#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

std::string to_text(const Window& window) {
  return fmt::format("{} {} {} {} {}", window.in, window.kernel, window.stride, window.padding,
                     window.dilation);
}

}  // namespace

PlanCache::PlanCache(Device device)
    : machine_(fmt::format("{}, {} multiprocessors, cuDNN {}", describe_card(device), multiprocessors(device),
                           cudnnGetVersion())) {
  const char* given = std::getenv("WICK_PLAN_CACHE");
  path_ = given != nullptr ? given : io::in_user_cache("wick/conv-plans.tsv");
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    const size_t key_size = line.rfind('\t') + 1;
    if (PlanChoice choice; std::istringstream(line.substr(key_size)) >> choice.form >> choice.position)
      choices_[line.substr(0, key_size)] = choice;
  }
}

std::string PlanCache::key_of(const ConvProblem& problem) const {
  const auto& [batch, channels, filters, groups, rows, columns] = problem.shape;
  return fmt::format("{}\t{} {} {} {} {}\t{} {} {} {}\t{}\t{}\t", machine_, static_cast<int>(problem.pass),
                     to_string(problem.dtype), problem.allow_tf32, problem.accumulate, problem.alignment,
                     batch, channels, filters, groups, to_text(rows), to_text(columns));
}

std::optional<PlanChoice> PlanCache::find(const ConvProblem& problem) const {
  const auto found = choices_.find(key_of(problem));
  return found == choices_.end() ? std::nullopt : std::optional(found->second);
}

void PlanCache::add(const ConvProblem& problem, PlanChoice choice) const {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  // A line is appended in one write, so ranks can share the file.
  std::ofstream(path_, std::ios::app)
      << fmt::format("{}{} {}\n", key_of(problem), choice.form, choice.position);
}

}  // namespace wick::cuda
