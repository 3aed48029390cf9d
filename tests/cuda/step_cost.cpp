#include "tests/cuda/step_cost.h"

#include <numeric>

#include "tests/cuda/event_log.h"
#include "tests/cuda/models.h"
#include "tests/cuda_emulator/emulator.h"
#include "tests/support/files.h"
#include "tests/support/variable.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::test {
namespace {

const Device gpu = Device::cuda();

/// Without its scope, its template arguments and its parameters.
std::string short_name(const std::string& name) {
  const size_t suffix = name.find("_kernel");
  if (suffix == std::string::npos) return name;
  const size_t start = name.rfind(':', suffix) + 1;
  return name.substr(start, suffix - start);
}

int64_t bytes_of(const std::string& name, const std::vector<int64_t>& sizes) {
  const int64_t all = std::reduce(sizes.begin(), sizes.end());
  // It writes its partial results, and reads them back.
  if (name == "reduce_columns") return all + sizes.back();
  // These read and write everything but the gradients and the rounded copies, which step_costs() takes off.
  return name == "sgd" || name == "adam" ? 2 * all : all;
}

Tensor layer_by_layer(nn::Module& sequential, Tensor x) {
  for (const nn::NamedModule& child : sequential.named_children())
    x = dynamic_cast<nn::Layer&>(child.module)(x);
  return x;
}

Tensor through(nn::Module& parent, const std::string& name, const Tensor& x) {
  return parent.get_submodule<nn::Layer>(name)(x);
}

/// Its children are pairs of convolution and batch norm, and then perhaps a projection.
Tensor unfused_block(nn::Module& block, const Tensor& x) {
  const std::vector<nn::NamedModule> children = block.named_children();
  Tensor y = x;
  for (size_t i = 0; i + 1 < children.size(); i += 2)
    y = through(block, children[i + 1].name, through(block, children[i].name, i == 0 ? y : relu(y)));
  return relu(y + (children.size() % 2 == 1 ? layer_by_layer(children.back().module, x) : x));
}

Tensor unfused_resnet(nn::models::ResNet& net, const Tensor& x, bool pools) {
  Tensor y = relu(through(net, "bn1", through(net, "conv1", x)));
  if (pools) y = max_pool2d(y, 3, {.stride = 2, .padding = 1});
  for (const char* stage : {"layer1", "layer2", "layer3", "layer4"}) {
    for (const nn::NamedModule& block : net.get_submodule(stage).named_children())
      y = unfused_block(block.module, y);
  }
  return net.head()(flatten(adaptive_avg_pool2d(y, 1), 1));
}

Tensor unfused(const std::string& recipe, nn::Layer& net, const Tensor& x) {
  if (recipe == "mnist") return layer_by_layer(net, x);
  if (auto* resnet = dynamic_cast<nn::models::ResNet*>(&net))
    return unfused_resnet(*resnet, x, recipe != "pbt");
  auto& pets = dynamic_cast<PetsNet&>(net);
  Tensor y = layer_by_layer(pets.stem[1], layer_by_layer(pets.stem[0], x));
  for (int pass = 0; pass < PetsNet::passes; ++pass) y = layer_by_layer(pets.repeated, y);
  return pets.head(flatten(y, 1));
}

std::shared_ptr<nn::Layer> model_of(const std::string& recipe) {
  using namespace nn::models;
  if (recipe == "cifar") return std::make_shared<ResNet>(resnet18(10));
  if (recipe == "pbt") return std::make_shared<ResNet>(cifar_resnet18());
  if (recipe == "finetune") return std::make_shared<ResNet>(resnet50(10));
  if (recipe == "resnet50") return std::make_shared<ResNet>(resnet50(1000));
  if (recipe == "pets") return std::make_shared<PetsNet>();
  const auto net = std::make_shared<nn::Sequential>(mnist_net());
  net->eval();  // Its dropout never runs.
  return net;
}

std::shared_ptr<optim::Optimizer> optimizer_of(const std::string& recipe, const nn::Module& net) {
  if (recipe == "mnist" || recipe == "finetune") return std::make_shared<optim::Adam>(net.parameters());
  return std::make_shared<optim::SGD>(optim::SGD(
      net.parameters(), {.lr = 0.1, .momentum = recipe == "cifar" || recipe == "resnet50" ? 0.9 : 0}));
}

Tensor loss_of(const std::string& recipe, const Tensor& logits, const Tensor& y, Fusion fusion) {
  if (recipe == "finetune") return nll_loss(softmax(logits, 1), y);
  const Tensor loss = fusion == Fusion::none ? nll_loss(log_softmax(logits, 1), y) : cross_entropy(logits, y);
  // That recipe divides by the number of ranks.
  return recipe == "pets" ? loss / 1 : loss;
}

}  // namespace

Cost total(const Costs& costs) {
  Cost sum;
  for (const auto& [name, cost] : costs) sum = {sum.launches + cost.launches, sum.bytes + cost.bytes};
  return sum;
}

Costs costs_of(const std::function<std::function<void()>()>& prepare) {
  const Variable no_cache("WICK_NO_CACHE", "1");
  const emulator::Scope scope({.plan_only = true});
  const TempDir dir;
  const std::function<void()> work = prepare();
  work();
  {
    const Variable log("CUDA_EMULATOR_LOG", dir / "log");
    work();
  }
  Costs costs;
  for (const LoggedEvent& event : read_events(dir / "log")) {
    if (event.kind != "kernel" && event.kind != "library") continue;
    const std::string name = short_name(event.name);
    ++costs[name].launches;
    costs[name].bytes += bytes_of(name, event.sizes);
  }
  return costs;
}

Costs step_costs(const std::string& recipe, const Shape& batch, Fusion fusion, bool mixed) {
  const Autocast autocast(mixed);
  const std::shared_ptr<nn::Layer> net = model_of(recipe);
  Costs costs = costs_of([&] {
    net->to(gpu);
    const Tensor x = empty({batch[0], batch[2], batch[3], batch[1]}, {.device = gpu}).permute({0, 3, 1, 2});
    const Tensor y = empty({batch[0]}, {DType::int64, gpu});
    return [&, x, y, optimizer = optimizer_of(recipe, *net)] {
      optimizer->zero_grad();
      loss_of(recipe, fusion == Fusion::none ? unfused(recipe, *net, x) : (*net)(x), y, fusion).backward();
      optimizer->step();
    };
  });
  Cost& update = costs.at(costs.contains("adam") ? "adam" : "sgd");
  for (const Tensor& parameter : net->parameters()) {
    update.bytes -= parameter.numel() * element_size(parameter.dtype());
    if (find_rounded_copy(parameter).defined())
      update.bytes -= parameter.numel() * element_size(DType::bfloat16);
  }
  return costs;
}

}  // namespace wick::test
