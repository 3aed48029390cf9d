// Prints the launches and the memory traffic of a step of each recipe, at its benchmark's batch. With
// --kernels it lists them for each kernel.
#include <fmt/format.h>

#include <string_view>

#include "tests/cuda/step_cost.h"
#include "wick/tensor/cuda.h"

using namespace wick;
using namespace wick::test;

namespace {

void print_row(const std::string& name, Cost fused, Cost unfused) {
  const auto megabytes = [](Cost cost) { return static_cast<double>(cost.bytes) / 1e6; };
  fmt::print("| {} | {} | {} | {:.0f} | {:.0f} |\n", name, fused.launches, unfused.launches, megabytes(fused),
             megabytes(unfused));
}

}  // namespace

int main(int argc, char** argv) {
  const bool lists_kernels = argc == 2 && std::string_view(argv[1]) == "--kernels";
  if (argc > 1 && !lists_kernels) {
    fmt::print(stderr, "usage: count-steps [--kernels]\n");
    return 2;
  }
  // Spares the timing of plans, and changes no count.
  cuda::settings().deterministic = true;
  struct Row {
    std::string title;
    std::string recipe;
    Shape batch;
    bool mixed = false;
  };
  const Row rows[] = {{"`wick-mnist`", "mnist", {128, 1, 28, 28}},
                      {"`wick-cifar`", "cifar", {512, 3, 32, 32}},
                      {"`wick-pbt`", "pbt", {64, 3, 32, 32}},
                      {"`wick-finetune`", "finetune", {16, 3, 224, 224}},
                      {"`wick-pets`", "pets", {8, 1, 180, 180}},
                      {"ResNet-50 in bfloat16", "resnet50", {16, 3, 224, 224}, true},
                      {"ResNet-50 in bfloat16", "resnet50", {256, 3, 224, 224}, true}};
  fmt::print("| Recipe, batch | Launches | Unfused | MB moved | Unfused |\n|---|---|---|---|---|\n");
  for (const auto& [title, recipe, batch, mixed] : rows) {
    Costs fused = step_costs(recipe, batch, Fusion::as_in_recipe, mixed);
    Costs unfused = step_costs(recipe, batch, Fusion::none, mixed);
    print_row(fmt::format("{}, {}", title, batch[0]), total(fused), total(unfused));
    if (!lists_kernels) continue;
    for (const auto& [name, cost] : fused) unfused.try_emplace(name);
    for (const auto& [name, cost] : unfused) print_row(name, fused[name], cost);
  }
}
