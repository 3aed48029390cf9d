#include "wick/dist/monitor/monitor.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "wick/dist/monitor/heartbeat.h"
#include "wick/dist/monitor/liveness_socket.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

/// These say how long a rank must be silent after its socket broke, how long an inquiry listens for
/// heartbeats, and how long the store may take over one round before it is given up on.
constexpr int ticks_to_confirm_a_death = 3;
constexpr int ticks_of_an_inquiry = 10;
constexpr int ticks_of_store_timeout = 40;

/// The store sees at most a thousand rounds a second, however many ranks there are.
Seconds tick_for(int64_t ranks) { return Seconds(std::max(0.1, static_cast<double>(ranks) / 1000)); }

std::string heartbeat_key(int64_t rank) { return fmt::format("heartbeat/{}", rank); }

}  // namespace

/// What the thread shares with the rank. It outlives the Monitor if the thread is stuck on the store.
struct Monitor::Shared {
  Shared(const Placement& place, const std::string& host, std::function<void(const std::string&)> listener)
      : tick(tick_for(place.size)), history(place.rank), liveness(host), on_failure(std::move(listener)) {}

  void conclude(const std::string& found) {
    {
      const std::lock_guard lock(mutex);
      if (cause) return;
      cause = found;
    }
    changed.notify_all();
    const std::lock_guard lock(listener_mutex);
    if (on_failure) on_failure(found);
  }

  /// Changes something under the lock, and has the thread act on it at once.
  void tell(const std::function<void()>& change) {
    const std::lock_guard lock(mutex);
    change();
    has_news = true;
    changed.notify_all();
  }

  /// Returns false if the thread stops making rounds before `is_done`.
  bool await(const std::function<bool()>& is_done) {
    std::unique_lock lock(mutex);
    while (!is_stuck) {
      const int64_t rounds_before = rounds;
      if (changed.wait_for(lock, ticks_of_store_timeout * tick, is_done)) return true;
      is_stuck = rounds == rounds_before;
    }
    return false;
  }

  std::string await_cause(const std::string& seen) {
    if (!await([&] { return cause.has_value(); })) conclude(lost_store(seen));
    const std::lock_guard lock(mutex);
    return cause.value_or(seen);
  }

  std::string lost_store(const std::string& detail) {
    const std::lock_guard lock(mutex);
    return fmt::format("{}, which serves the job's store, has died or is cut off; rank {} reports: {}",
                       server, history.rank(), detail);
  }

  const Seconds tick;
  std::mutex mutex;
  std::condition_variable changed;
  CallHistory history;
  LivenessSocket liveness;
  std::string server = "rank 0 or its launcher";
  Heartbeat::Stage stage = Heartbeat::Stage::running;
  std::optional<std::string> symptom;
  std::optional<std::string> own_failure;
  std::optional<std::string> cause;
  int64_t rounds = 0;
  bool has_news = false;
  bool is_closing = false;
  bool is_stuck = false;
  bool has_ended = false;

  std::mutex listener_mutex;
  std::function<void(const std::string&)> on_failure;
};

/// The thread's own side.
class Monitor::Loop {
 public:
  Loop(std::shared_ptr<Shared> shared, const Rendezvous& job, Seconds timeout)
      : shared_(std::move(shared)),
        store_(job.store, job.prefix, timeout),
        rank_(job.placement.rank),
        size_(job.placement.size),
        timeout_(timeout),
        serves_store_(job.server != nullptr) {}

  void run() {
    std::optional<std::string> cause;
    try {
      while (!(cause = make_round()) && sleep()) {
      }
      if (cause) {
        cause = store_.set_once("cause", *cause);
        sign_off();
        // The others can read the cause only while the store lasts.
        if (serves_store_) store_.get("all gone", ticks_of_an_inquiry * shared_->tick);
      }
    } catch (const std::exception& error) {
      if (!cause) cause = shared_->lost_store(error.what());
    }
    if (cause) shared_->conclude(*cause);
    shared_->tell([&] { shared_->has_ended = true; });
  }

 private:
  struct Peer {
    std::optional<Heartbeat> heartbeat;
    /// Silence is counted in ticks, so that a job that was suspended as a whole finds nobody silent.
    int64_t silent_ticks = 0;
  };

  /// Returns a cause of failure, if there is one.
  std::optional<std::string> make_round() {
    std::unique_lock lock(shared_->mutex);
    shared_->has_news = false;
    is_closing_ = shared_->is_closing;
    const std::string heartbeat = Heartbeat::encode(++shared_->rounds, shared_->stage, shared_->history);
    const std::optional<std::string> symptom = shared_->symptom;
    const std::vector<int64_t> partners = shared_->history.partners();
    if (shared_->own_failure) return shared_->own_failure;
    if (shared_->liveness.has_just_broken()) ticks_since_break_ = 0;
    lock.unlock();

    store_.set(heartbeat_key(rank_), heartbeat);
    if (auto cause = store_.get("cause", Seconds(0))) return cause;
    std::set<int64_t> watched{(rank_ + 1) % size_, (rank_ + size_ - 1) % size_};
    if (!partners.empty()) watched.insert(partners[partner_turn_++ % partners.size()]);
    for (const int64_t rank : watched) {
      if (auto cause = check_on(rank)) return cause;
    }
    return symptom ? inquire(*symptom) : std::nullopt;
  }

  /// Waits for the next round, and returns false if there is none.
  bool sleep() {
    if (!is_closing_) {
      std::unique_lock lock(shared_->mutex);
      has_ticked_ = !shared_->changed.wait_for(lock, shared_->tick, [&] { return shared_->has_news; });
      return true;
    }
    sign_off();
    has_ticked_ = true;
    return serves_store_ && ++ticks_of_lingering_ * shared_->tick < timeout_ &&
           !store_.get("all gone", shared_->tick);
  }

  void sign_off() {
    if (!std::exchange(has_signed_off_, true) && store_.add("gone", 1) == size_)
      store_.set("all gone", "yes");
  }

  std::optional<Heartbeat> fetch(int64_t rank) {
    const auto bytes = store_.get(heartbeat_key(rank), Seconds(0));
    return bytes ? std::optional(Heartbeat::decode(*bytes)) : std::nullopt;
  }

  std::optional<std::string> check_on(int64_t rank) {
    auto& [heartbeat, silent_ticks] = peers_[rank];
    if (!heartbeat || heartbeat->stage != Heartbeat::Stage::left) {
      const int64_t beat = heartbeat ? heartbeat->beat : 0;
      heartbeat = fetch(rank);
      if (!heartbeat) return {};
      silent_ticks = heartbeat->beat == beat ? silent_ticks + (has_ticked_ ? 1 : 0) : 0;
      if (rank == (rank_ + 1) % size_ && has_died(silent_ticks)) return fmt::format("rank {} has died", rank);
      if (silent_ticks * shared_->tick > timeout_ + ticks_of_an_inquiry * shared_->tick) {
        return fmt::format(
            "rank {} does not answer: it is stopped, dead or cut off; rank {} has waited for the "
            "timeout of {} s",
            rank, rank_, timeout_.count());
      }
    }
    const std::lock_guard lock(shared_->mutex);
    const CallHistory::Comparison conflict = find_conflict(shared_->history, *heartbeat);
    if (!conflict.explanation.empty()) return conflict.explanation;
    if (conflict.differs && shared_->stage == Heartbeat::Stage::running)
      shared_->stage = Heartbeat::Stage::mismatched;
    return {};
  }

  /// A firewall may break an idle liveness socket too, but then the heartbeats go on.
  bool has_died(int64_t silent_ticks) {
    if (!ticks_since_break_ || !has_ticked_ || ++*ticks_since_break_ <= ticks_to_confirm_a_death)
      return false;
    ticks_since_break_.reset();
    return silent_ticks >= ticks_to_confirm_a_death - 1;
  }

  Heartbeats fetch_all() {
    Heartbeats heartbeats;
    for (int64_t rank = 0; rank < size_; ++rank) heartbeats.push_back(fetch(rank));
    return heartbeats;
  }

  /// Only the first rank with a symptom reads everyone's heartbeats. The others wait for its finding.
  std::optional<std::string> inquire(const std::string& symptom) {
    if (!ticks_of_inquiring_) {
      ticks_of_inquiring_ = 0;
      if (store_.add("inquiries", 1) == 1) first_heartbeats_ = fetch_all();
    } else if (has_ticked_) {
      ++*ticks_of_inquiring_;
    }
    if (*ticks_of_inquiring_ < ticks_of_an_inquiry) return {};
    if (first_heartbeats_.empty()) {
      if (*ticks_of_inquiring_ < 2 * ticks_of_an_inquiry) return {};
      // The first rank has failed to answer in its turn.
      first_heartbeats_ = fetch_all();
      ticks_of_inquiring_ = 0;
      return {};
    }
    const Heartbeats heartbeats = fetch_all();
    const std::lock_guard lock(shared_->mutex);
    return explain(symptom, shared_->history, first_heartbeats_, heartbeats);
  }

  std::shared_ptr<Shared> shared_;
  Store store_;
  int64_t rank_;
  int64_t size_;
  Seconds timeout_;
  bool serves_store_;

  std::map<int64_t, Peer> peers_;
  size_t partner_turn_ = 0;
  /// This is false in a round that the rank asked for ahead of time.
  bool has_ticked_ = false;
  bool is_closing_ = false;
  bool has_signed_off_ = false;
  int64_t ticks_of_lingering_ = 0;
  std::optional<int> ticks_since_break_;
  std::optional<int> ticks_of_inquiring_;
  Heartbeats first_heartbeats_;
};

Monitor::Monitor(const Rendezvous& job, const std::string& host, Seconds timeout,
                 std::function<void(const std::string&)> on_failure)
    : shared_(std::make_shared<Shared>(job.placement, host, std::move(on_failure))),
      thread_([loop = std::make_unique<Loop>(shared_, job, timeout)] { loop->run(); }) {}

Monitor::~Monitor() {
  shared_->tell([&] {
    shared_->stage = Heartbeat::Stage::left;
    shared_->is_closing = true;
  });
  if (shared_->await([&] { return shared_->has_ended; })) {
    thread_.join();
  } else {
    thread_.detach();
  }
  const std::lock_guard lock(shared_->listener_mutex);
  shared_->on_failure = nullptr;
}

std::string Monitor::liveness() const { return shared_->liveness.address(); }

void Monitor::watch(const std::string& liveness) {
  const std::lock_guard lock(shared_->mutex);
  shared_->liveness.connect(liveness);
}

void Monitor::name_server(const std::string& server) {
  const std::lock_guard lock(shared_->mutex);
  shared_->server = server;
}

void Monitor::throw_if_failed() const {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->cause) fail("dist", "{}", *shared_->cause);
}

uint64_t Monitor::record(const CollectiveCall& call) {
  throw_if_failed();
  const std::lock_guard lock(shared_->mutex);
  return shared_->history.record(call);
}

void Monitor::leave() {
  shared_->tell([&] { shared_->stage = Heartbeat::Stage::left; });
}

std::string Monitor::diagnose(const std::string& symptom) {
  shared_->tell([&] { shared_->symptom = shared_->symptom.value_or(symptom); });
  return shared_->await_cause(symptom);
}

std::string Monitor::blame(const std::string& cause) {
  shared_->tell([&] { shared_->own_failure = shared_->own_failure.value_or(cause); });
  return shared_->await_cause(cause);
}

}  // namespace wick::dist
