#include "wick/dist/rendezvous/rendezvous.h"

#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "wick/dist/rendezvous/topology.h"
#include "wick/dist/store/socket.h"
#include "wick/dist/store/store_server.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

constexpr std::string_view op = "dist::init";
constexpr const char* root = "wick/";
constexpr Seconds at_once(0);
/// This opens a result that is an error's message, and not a placement.
constexpr char error_mark = '!';

std::string to_text(const RankResources& resources) {
  std::string text = fmt::format("{} {} {}", resources.machine, resources.quota.cores, resources.quota.group);
  for (const int core : resources.cores) text += fmt::format(" {}", core);
  return text;
}

RankResources to_resources(const std::string& text) {
  std::istringstream words(text);
  RankResources resources;
  words >> resources.machine >> resources.quota.cores >> resources.quota.group;
  for (int core = 0; words >> core;) resources.cores.push_back(core);
  return resources;
}

/// The store may still hold the keys of an earlier round, and no variable keeps those apart: torchrun's count
/// of restarts differs between machines, and a script may run one program after another. So each rank takes a
/// ticket, which is always new, and rank 0 answers every open ticket with the number of this round. Only
/// living ranks reply.
class Handshake {
 public:
  Handshake(const JobEnvironment& job, Seconds timeout)
      : job_(job),
        timeout_(timeout),
        deadline_(timeout),
        store_(std::make_shared<Store>(job.store, root, timeout)) {}

  Rendezvous run() {
    if (job_.rank == 0) {
      round_ = store_->add("rounds", 1);
      join();
      announce(await_ranks());
    } else {
      await_round();
      join();
    }
    return read_placement();
  }

 private:
  std::string key(std::string_view name, int64_t rank = 0) const {
    return fmt::format("round/{}/{}/{}", round_, name, rank);
  }

  void await_round() {
    const auto call = store_->get(fmt::format("ticket/{}", store_->add("tickets", 1)), deadline_.left());
    if (!call) fail(op, "rank 0 did not join the job in {:.3g} s", timeout_.count());
    int64_t size = 0;
    std::istringstream(*call) >> round_ >> size;
    if (size != job_.size)
      report_error(fmt::format("rank {} was told that the job has {} ranks, but rank 0 that it has {}",
                               job_.rank, job_.size, size));
  }

  [[noreturn]] void report_error(const std::string& problem) {
    fail(op, "{}", store_->set_once(key("error"), problem));
  }

  void join() {
    if (store_->add(key("claims", job_.rank), 1) > 1)
      report_error(fmt::format("two processes were told that they are rank {}", job_.rank));
    store_->set(key("resources", job_.rank), to_text(own_resources()));
    const std::string address = store_->server_address();
    if (!is_loopback(address)) store_->set_once(key("address"), address);
    store_->add(key("present"), 1);
  }

  /// Returns what went wrong, if anything did.
  std::optional<std::string> await_ranks() {
    const std::string call = fmt::format("{} {}", round_, job_.size);
    int64_t answered = store_->add("answered", 0);
    while (true) {
      const bool is_whole = store_->add(key("present"), 0) >= job_.size;
      if (auto error = store_->get(key("error"), at_once)) return error;
      if (is_whole) return std::nullopt;
      if (deadline_.has_passed()) return missing_ranks();
      for (const int64_t tickets = store_->add("tickets", 0);
           answered < tickets && !deadline_.has_passed();) {
        answered = store_->add("answered", 1);
        store_->set(fmt::format("ticket/{}", answered), call);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  std::string missing_ranks() {
    constexpr int64_t most_named = 8;
    std::string names;
    int64_t count = 0;
    for (int64_t rank = 0; rank < job_.size && count <= most_named; ++rank) {
      if (store_->get(key("resources", rank), at_once)) continue;
      names += ++count > most_named ? " and more" : fmt::format("{}{}", count > 1 ? ", " : "", rank);
    }
    // If all have joined, it is rank 0 that has stopped.
    return fmt::format("{} {} did not join the job in {:.3g} s", count > 1 ? "ranks" : "rank",
                       count > 0 ? names : "0", timeout_.count());
  }

  void announce(const std::optional<std::string>& problem) {
    if (problem) {
      for (int64_t rank = 0; rank < job_.size; ++rank)
        store_->set(key("result", rank), error_mark + *problem);
      return;
    }
    std::vector<RankResources> ranks(job_.size);
    for (int64_t rank = 0; rank < job_.size; ++rank)
      ranks[rank] = to_resources(store_->get(key("resources", rank), at_once).value_or(""));
    for (const Placement& placement : place_ranks(ranks)) {
      store_->set(key("result", placement.rank),
                  fmt::format("{} {} {}", placement.local_rank, placement.local_size, placement.cores));
    }
  }

  Rendezvous read_placement() {
    const auto result = store_->get(key("result", job_.rank), deadline_.left());
    if (!result) fail(op, "{}", missing_ranks());
    if (result->starts_with(error_mark)) fail(op, "{}", result->substr(1));
    Placement placement{job_.rank, job_.size};
    std::istringstream(*result) >> placement.local_rank >> placement.local_size >> placement.cores;
    placement.local_rank = job_.local_rank.value_or(placement.local_rank);
    placement.local_size = job_.local_size.value_or(std::max(placement.local_size, placement.local_rank + 1));

    // Debian resolves a machine's own name to loopback. A rank that came that way would offer the others an
    // address that they cannot reach, so it takes their way to the store.
    Endpoint store{job_.store};
    if (is_loopback(store_->server_address()))
      store.host = store_->get(key("address"), at_once).value_or(store.host);
    return {placement, store, fmt::format("{}world/{}/", root, round_), nullptr, store_};
  }

  const JobEnvironment& job_;
  Seconds timeout_;
  Deadline deadline_;
  std::shared_ptr<Store> store_;
  int64_t round_ = 0;
};

/// The server runs until the process ends, because another rank may ask for the job's next world before this
/// one has left the last.
std::shared_ptr<StoreServer> server_at(const Endpoint& listener) {
  // The others need time to read the last keys, such as the cause of a failure.
  constexpr Seconds linger(5);
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<StoreServer>> servers;
  const std::lock_guard lock(mutex);
  auto& server = servers[to_string(listener)];
  if (!server) server = std::make_shared<StoreServer>(listener, linger);
  return server;
}

}  // namespace

Rendezvous meet_ranks(const JobEnvironment& job, Seconds timeout) { return Handshake(job, timeout).run(); }

std::optional<Rendezvous> find_job(Seconds timeout) {
  const auto job = read_job_environment();
  if (!job) return std::nullopt;
  const auto server = job->listener ? server_at(*job->listener) : nullptr;
  Rendezvous rendezvous = meet_ranks(*job, timeout);
  rendezvous.server = server;
  return rendezvous;
}

}  // namespace wick::dist
