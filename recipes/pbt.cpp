// Population-based training of the CIFAR ResNet-18. The program is the search, and also each of its trials.
#include <wick/wick.h>

#include <algorithm>
#include <iostream>

using namespace wick;

namespace {

struct Search {
  int64_t trials = 9;
  int64_t workers = 0;
  int64_t interval = 0;
  bool smoke_test = false;
};

data::Transform preprocessing() {
  return data::Compose(
      {data::ToTensor(), data::Normalize({0.4914, 0.4822, 0.4465}, {0.2023, 0.1994, 0.2010})});
}

data::Cifar10 load_split(const training::Flags& flags, data::Split split) {
  const data::Transform augment =
      data::Compose({data::RandomCrop(32, {.padding = 4}), data::RandomHorizontalFlip(), preprocessing()});
  const bool augments = flags.augment && split == data::Split::train;
  const dist::RankZeroFirst one_download(flags.world);
  return {flags.data, split, {.transform = augments ? augment : preprocessing(), .download = flags.download}};
}

void train_trial(const training::Flags& flags) {
  const data::Loader batches(load_split(flags, data::Split::train), flags.loader_options());
  std::optional<data::Loader> test_batches;
  if (flags.eval) test_batches.emplace(load_split(flags, data::Split::test), flags.loader_options());
  nn::models::ResNet net = nn::models::cifar_resnet18();
  flags.place(net);
  optim::SGD sgd(net.parameters(), {.lr = flags.lr});
  dist::broadcast_parameters(net.state_dict(), flags.world);
  dist::DistributedOptimizer optimizer(sgd, flags.world);
  auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  });

  training::Run run(flags, net, optimizer, batches,
                    {.print_every = 2000, .model_name = "cifar_resnet18", .preprocessing = preprocessing()});
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) run.record_step(step(x, y));
  }
  if (test_batches) run.record_test(training::evaluate(net, *test_batches, flags.world));
  run.finish();
}

void search(training::Flags flags, Search plan, std::vector<std::string> command) {
  if (plan.smoke_test) {
    plan = {.trials = 1, .workers = 2};
    flags.steps = 1;
    command.emplace_back("--no-eval");
  }
  if (plan.trials < 1 || plan.trials > 10'000) throw Error("--trials: it must be from 1 to 10000");
  if (plan.workers < 0) throw Error("--workers-per-trial: it must not be negative");
  const int devices = flags.device().is_cuda() ? cuda::device_count() : get_num_threads();
  if (plan.workers == 0) plan.workers = std::min(devices, 4);
  const data::Loader share(load_split(flags, data::Split::train),
                           {.batch_size = flags.batch_size, .shard = {.world_size = plan.workers}});
  std::cout << describe(flags.device()) << ", " << share.dataset().describe() << '\n';

  training::Hyperparameter rate{.flag = "--lr", .range = training::Range{0.001, 0.1}};
  for (int64_t i = 1; i <= plan.trials; ++i)
    rate.grid.push_back(plan.trials == 1 ? flags.lr : static_cast<double>(i) / 10);
  command.insert(command.end(), {"--trials", "1", "--workers-per-trial", "0"});
  const training::BestTrial best =
      training::train_population(flags, command,
                                 {.hyperparameters = {rate},
                                  .interval = plan.interval != 0 ? plan.interval : 2 * share.size(),
                                  .ranks_per_trial = plan.workers});
  std::cout << "Best hyperparameters found were: lr " << best.hyperparameters[0] << ", batch size "
            << flags.batch_size << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Search plan;
  const training::ProgramOptions options{
      .about = "Searches for the CIFAR ResNet-18's learning rate by population-based training.",
      .defaults = {.epochs = 40, .batch_size = 64, .lr = 0.1, .seed = 1234},
      .flags = {{"--trials", &plan.trials, "Trials, at rates of 0.1, 0.2 and so on; a lone one takes --lr"},
                {"--workers-per-trial", &plan.workers,
                 "Ranks in each trial; 0 for what the machine holds, up to 4"},
                {"--interval", &plan.interval, "Steps between comparisons; 0 for two epochs"},
                {"--smoke-test", &plan.smoke_test, "One step of one trial on two workers"}}};
  return training::run_program(argc, argv, options, [&](const training::Flags& flags) {
    const bool is_trial = plan.smoke_test ? flags.world.size() > 1 : plan.trials == 1 && plan.workers == 0;
    is_trial ? train_trial(flags) : search(flags, plan, {argv, argv + argc});
  });
}
