#include "wick/dist/launcher/local_job.h"

#include <csignal>

#include "wick/dist/rendezvous/environment.h"
#include "wick/dist/store/socket.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

constexpr int64_t max_nproc = 1024;

void check_range(std::string_view name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high)
    fail("launch", "{} is {}, but must be from {} to {}", name, value, low, high);
}

void check(const Command& command, const LaunchOptions& options) {
  if (command.words.empty()) fail("launch", "got no command to run");
  check_range("nproc", options.nproc, 1, max_nproc);
  check_range("nnodes", options.nnodes, 1, max_ranks / options.nproc);
  check_range("node_rank", options.node_rank, 0, options.nnodes - 1);
  check_range("master_port", options.master_port, 1, UINT16_MAX);
  if (options.nnodes > 1 && options.master_addr.empty())
    fail("launch", "a job on {} nodes needs master_addr, the name or address of node 0", options.nnodes);
}

}  // namespace

LocalJob::LocalJob(const Command& command, const LaunchOptions& options, const JobTimes& times)
    : times_(times), has_other_nodes_(options.nnodes > 1) {
  check(command, options);
  first_rank_ = options.node_rank * options.nproc;
  Endpoint store{options.master_addr, static_cast<int>(options.master_port)};
  if (!has_other_nodes_) {
    store = server_.emplace(Endpoint{loopback, 0}).endpoint();
  } else if (options.node_rank == 0) {
    server_.emplace(is_loopback(store.host) ? store : Endpoint{"", store.port});
  }

  Command rank = command;
  auto& variables = rank.environment;
  variables["MASTER_ADDR"] = store.host;
  variables["MASTER_PORT"] = std::to_string(store.port);
  variables["TORCHELASTIC_USE_AGENT_STORE"] = "True";
  variables["WORLD_SIZE"] = std::to_string(options.nnodes * options.nproc);
  variables["LOCAL_WORLD_SIZE"] = std::to_string(options.nproc);
  variables["GROUP_RANK"] = std::to_string(options.node_rank);
  for (int64_t local_rank = 0; local_rank < options.nproc; ++local_rank) {
    variables["RANK"] = std::to_string(first_rank_ + local_rank);
    variables["LOCAL_RANK"] = std::to_string(local_rank);
    ranks_.emplace_back(rank);
  }
}

bool LocalJob::poll() {
  // These are asked first, so that no rank can end unseen after the statuses have been read.
  const bool all_gone = std::ranges::all_of(ranks_, &Process::is_gone);
  const bool all_ended =
      std::ranges::all_of(ranks_, [](const Process& rank) { return rank.ending().has_value(); });
  note_endings();
  if (all_gone) serving_end_.shorten_to(times_.for_other_nodes);
  if (failure_ || stage_ >= Stage::ending) serving_end_.shorten_to(times_.to_end);
  if (all_gone) return !is_serving_others();
  // A program that left its rank's process group is out of reach.
  if (stage_ == Stage::killed) return all_ended && stage_end_.has_passed();

  if (stage_ == Stage::running && (failure_ || all_ended)) enter(Stage::reporting, times_.to_report);
  if (!stage_end_.has_passed()) return false;
  if (stage_ == Stage::reporting) {
    signal(SIGTERM);
    enter(Stage::ending, times_.to_end);
  } else {
    stop(SIGKILL);
  }
  return false;
}

void LocalJob::stop(int number) {
  if (stage_ >= (number == SIGKILL ? Stage::killed : Stage::ending)) return;
  signal(number);
  if (number == SIGKILL) return enter(Stage::killed, Seconds(1));
  enter(Stage::ending, times_.to_save);
}

void LocalJob::signal(int number) const {
  for (const Process& rank : ranks_) rank.signal(number);
}

void LocalJob::note_endings() {
  for (int64_t i = 0; i < std::ssize(ranks_); ++i) {
    const auto ending = ranks_[i].ending();
    if (!ending || ending->status() == 0) continue;
    // The others can notice a crash, and exit, before the kernel has finished with the rank that crashed.
    // Through a script, a crash shows only in the status.
    const bool is_cause =
        failure_ && stage_ <= Stage::reporting && ending->status() > 128 && failure_->ending.status() <= 128;
    if (!failure_ || is_cause) failure_ = {first_rank_ + i, *ending};
  }
}

void LocalJob::enter(Stage stage, Seconds length) {
  stage_ = stage;
  stage_end_ = Deadline(length);
}

bool LocalJob::is_serving_others() const {
  return has_other_nodes_ && server_ && server_->has_clients() && !serving_end_.has_passed();
}

}  // namespace wick::dist
