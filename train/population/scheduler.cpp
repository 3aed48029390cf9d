#include "wick/train/population/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <sstream>

#include "wick/base/text.h"
#include "wick/dist/launcher/local_job.h"
#include "wick/dist/launcher/signal_forwarder.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"

namespace wick::training {
namespace {

/// A share of the machine, which runs one job at a time.
struct Slot {
  /// The threads of each rank.
  int64_t threads = 1;
  std::map<std::string, std::string> environment{};
  std::optional<dist::LocalJob> job{};
  size_t command = 0;
};

/// The GPUs as CUDA_VISIBLE_DEVICES would name them.
std::vector<std::string> visible_gpus() {
  std::vector<std::string> names;
  std::istringstream listed(io::environment("CUDA_VISIBLE_DEVICES"));
  for (std::string name; std::ssize(names) < cuda::device_count();)
    names.push_back(std::getline(listed, name, ',') ? name : std::to_string(names.size()));
  return names;
}

std::deque<Slot> divide_machine(int64_t jobs, int64_t ranks, Device device) {
  const std::vector<std::string> gpus = device.is_cuda() ? visible_gpus() : std::vector<std::string>();
  if (device.is_cuda() && std::ssize(gpus) < ranks)
    fail("train_population", "a trial has {} ranks, but this machine has {} GPUs", ranks, gpus.size());
  const int64_t places = device.is_cuda() ? std::ssize(gpus) : get_num_threads();
  std::deque<Slot> slots(std::clamp<int64_t>(places / ranks, 1, jobs));
  const int64_t threads = std::max<int64_t>(get_num_threads() / (std::ssize(slots) * ranks), 1);
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    slots[i].threads = threads;
    if (device.is_cpu()) continue;
    slots[i].environment["CUDA_VISIBLE_DEVICES"] =
        fmt::to_string(fmt::join(gpus.begin() + i * ranks, gpus.begin() + (i + 1) * ranks, ","));
  }
  return slots;
}

}  // namespace

int run_jobs(const std::vector<dist::Command>& commands, int64_t ranks, Device device,
             const std::function<bool(size_t, const dist::ExitStatus&)>& ended) {
  dist::SignalForwarder forwarder;
  std::deque<Slot> slots = divide_machine(std::ssize(commands), ranks, device);
  std::deque<size_t> waiting(commands.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  while (true) {
    for (Slot& slot : slots) {
      if (slot.job && slot.job->poll()) {
        const dist::ExitStatus ending =
            slot.job->failure() ? slot.job->failure()->ending : dist::ExitStatus();
        slot.job.reset();
        if (forwarder.stop_signal() == 0 && ended(slot.command, ending)) waiting.push_front(slot.command);
      }
      if (slot.job || waiting.empty()) continue;
      slot.command = waiting.front();
      waiting.pop_front();
      dist::Command command = commands[slot.command];
      command.environment.insert(slot.environment.begin(), slot.environment.end());
      // The threads go in a flag, since they must win over the search's own --threads, which the command may
      // repeat.
      command.words.insert(command.words.end(), {"--threads", std::to_string(slot.threads)});
      slot.job.emplace(command, dist::LaunchOptions{.nproc = ranks});
    }
    std::vector<dist::LocalJob*> running;
    for (Slot& slot : slots) {
      if (slot.job) running.push_back(&*slot.job);
    }
    forwarder.forward(running);
    if (running.empty()) return forwarder.stop_signal();
    if (forwarder.stop_signal() != 0) waiting.clear();
  }
}

}  // namespace wick::training
