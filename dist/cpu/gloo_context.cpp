#include "wick/dist/cpu/gloo_context.h"

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <net/if.h>
#include <sched.h>

#include <future>

#include "wick/base/deadline.h"
#include "wick/base/text.h"
#include "wick/dist/cpu/gloo_port.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

using gloo::transport::UnboundBuffer;
using std::chrono::milliseconds;

constexpr int most_attempts = 5;
constexpr std::string_view advice = "Set GLOO_SOCKET_IFNAME to an interface that all machines share";

gloo::transport::tcp::attr where_to_listen(const BackendSetup& setup) {
  gloo::transport::tcp::attr place;
  const std::string names = io::environment("GLOO_SOCKET_IFNAME");
  if (!names.empty() && setup.placement.local_size < setup.placement.size) {
    // PyTorch takes a list.
    place.iface = names.substr(0, names.find(','));
    // Gloo would refuse it too, but leaks its list of interfaces as it does.
    if (if_nametoindex(place.iface.c_str()) == 0)
      fail("Gloo", "cannot listen on {}: this machine has no such interface. {}", place.iface, advice);
  } else {
    place.hostname = own_address(setup.placement, setup.store);
  }
  return place;
}

/// Gloo's own thread spins while another holds a connection's lock. If it had preempted that thread, it would
/// spin for a whole time slice, so it starts under a policy that does not preempt.
std::shared_ptr<gloo::transport::Device> start_device(const gloo::transport::tcp::attr& place) {
  const sched_param no_priority{};
  const bool is_changed =
      sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
  auto device = gloo::transport::tcp::CreateDevice(place);
  if (is_changed) sched_setscheduler(0, SCHED_OTHER, &no_priority);
  return device;
}

}  // namespace

/// When a connection breaks, Gloo does not wake those who wait for a transfer that was under way, and its
/// collectives wait on buffers of their own. So every buffer that it makes is one of these.
class GlooContext::Buffer final : public UnboundBuffer {
 public:
  Buffer(GlooContext& context, std::unique_ptr<UnboundBuffer> real)
      : UnboundBuffer(real->ptr, real->size), context_(&context), real_(std::move(real)) {}

  void send(int to, uint64_t slot, size_t offset, size_t bytes) override {
    real_->send(to, slot ^ context_->fingerprint_, offset, bytes);
  }
  void recv(int from, uint64_t slot, size_t offset, size_t bytes) override {
    real_->recv(from, slot ^ context_->fingerprint_, offset, bytes);
  }
  void recv(std::vector<int> from, uint64_t slot, size_t offset, size_t bytes) override {
    real_->recv(std::move(from), slot ^ context_->fingerprint_, offset, bytes);
  }

  bool waitRecv(int* from, milliseconds /*timeout*/) override {
    const Waiting waiting(*this);
    return real_->waitRecv(from, forever) || interrupted();
  }
  bool waitSend(int* to, milliseconds /*timeout*/) override {
    const Waiting waiting(*this);
    return real_->waitSend(to, forever) || interrupted();
  }
  void abortWaitRecv() override { real_->abortWaitRecv(); }
  void abortWaitSend() override { real_->abortWaitSend(); }

 private:
  /// The work queue keeps the time. Gloo's own timeout would close the connections before the cause is known.
  static constexpr std::chrono::years forever{10};

  [[noreturn]] static bool interrupted() { fail("Gloo", "the wait was interrupted"); }

  class Waiting {
   public:
    explicit Waiting(Buffer& buffer) : context_(buffer.context_) {
      const std::lock_guard lock(context_->mutex_);
      if (context_->is_interrupted_) interrupted();
      context_->awaited_ = &buffer;
    }
    ~Waiting() {
      const std::lock_guard lock(context_->mutex_);
      context_->awaited_ = nullptr;
    }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    GlooContext* context_;
  };

  GlooContext* context_;
  std::unique_ptr<UnboundBuffer> real_;
};

class GlooContext::Transport final : public gloo::transport::Context {
 public:
  Transport(GlooContext& context, std::shared_ptr<gloo::transport::Context> real)
      : gloo::transport::Context(real->rank, real->size), context_(&context), real_(std::move(real)) {}

  std::unique_ptr<gloo::transport::Pair>& getPair(int other) override { return real_->getPair(other); }
  std::unique_ptr<gloo::transport::Pair>& createPair(int other) override { return real_->createPair(other); }
  std::unique_ptr<UnboundBuffer> createUnboundBuffer(void* data, size_t bytes) override {
    return std::make_unique<Buffer>(*context_, real_->createUnboundBuffer(data, bytes));
  }

 private:
  GlooContext* context_;
  std::shared_ptr<gloo::transport::Context> real_;
};

GlooContext::GlooContext(const Placement& place)
    : gloo::Context(static_cast<int>(place.rank), static_cast<int>(place.size)) {}

std::string GlooContext::listen(const BackendSetup& setup) {
  const gloo::transport::tcp::attr place = where_to_listen(setup);
  try {
    if (!device_) device_ = start_device(place);
    const auto pairs = device_->createContext(rank, size);
    // Gloo waits five times this for a connection.
    pairs->setTimeout(std::chrono::ceil<milliseconds>(setup.timeout / 5));
    std::string addresses;
    for (int other = 0; other < size; ++other) {
      if (other == rank) continue;
      const std::vector<char> address = pairs->createPair(other)->address().bytes();
      addresses.append(address.begin(), address.end());
    }
    const std::lock_guard lock(mutex_);
    if (transportContext_) {
      closeConnections();
      abandoned_.push_back(transportContext_);
    }
    transportContext_ = std::make_shared<Transport>(*this, pairs);
    is_interrupted_ = false;
    return addresses;
  } catch (const std::exception& error) {
    fail("Gloo", "cannot listen on {}: {}. {}", place.iface + place.hostname, error.what(), advice);
  }
}

void GlooContext::connect_pairs(const std::vector<std::string>& addresses) {
  for (int other = 0; other < size; ++other) {
    if (other == rank) continue;
    const int64_t length = std::ssize(addresses[other]) / (size - 1);
    const auto start = addresses[other].begin() + length * (rank > other ? rank - 1 : rank);
    getPair(other)->connect({start, start + length});
  }
}

void GlooContext::greet() {
  std::vector<char> bytes(size);
  const auto buffer = createUnboundBuffer(bytes.data(), bytes.size());
  for (int other = 0; other < size; ++other) {
    if (other == rank) continue;
    buffer->recv(other, /*slot=*/0, /*offset=*/other, 1);
    buffer->send(other, /*slot=*/0, /*offset=*/rank, 1);
  }
  for (int others = 1; others < size; ++others) {
    buffer->waitRecv();
    buffer->waitSend();
  }
}

std::optional<std::string> GlooContext::try_to_connect(const BackendSetup& setup, int attempt) {
  const std::string prefix = fmt::format("gloo/{}/", attempt);
  own_addresses_ = listen(setup);
  setup.store.set(prefix + std::to_string(rank), own_addresses_);
  std::vector<std::string> addresses(size);
  for (int other = 0; other < size; ++other) addresses[other] = setup.await(prefix + std::to_string(other));

  // Gloo blocks, so it gets a thread of its own, while this one listens for the other ranks' troubles.
  const std::string verdict = prefix + "verdict";
  const std::string all_is_well = "connected";
  std::future<void> connecting = std::async(std::launch::async, [&] {
    connect_pairs(addresses);
    greet();
  });
  // A stray's bytes can leave a connection out of step, which only silence shows. The last attempt has the
  // whole timeout.
  const Deadline max_wait(attempt < most_attempts ? attempt * Seconds(1 + 0.01 * size) : Seconds::max());
  try {
    while (connecting.wait_for(milliseconds(100)) != std::future_status::ready) {
      setup.throw_if_failed();
      if (max_wait.has_passed()) setup.store.set_once(verdict, fmt::format("rank {} was not greeted", rank));
      if (setup.store.get(verdict, Seconds(0))) interrupt();
    }
    connecting.get();
    if (setup.store.add(prefix + "count", 1) == size) setup.store.set_once(verdict, all_is_well);
  } catch (const std::exception& error) {
    if (connecting.valid()) {
      interrupt();
      throw;
    }
    setup.store.set_once(verdict, fmt::format("rank {} cannot connect: {}", rank, error.what()));
  }
  const std::string found = setup.await(verdict);
  return found == all_is_well ? std::nullopt : std::optional(found);
}

void GlooContext::connect(const BackendSetup& setup) {
  try {
    for (int attempt = 1; const auto trouble = try_to_connect(setup, attempt); ++attempt) {
      if (attempt == most_attempts) fail("Gloo", "after {} attempts, {}. {}", attempt, *trouble, advice);
    }
  } catch (const std::exception&) {
    if (!own_addresses_.empty()) close_port(*device_, own_addresses_);
    throw;
  }
  close_port(*device_, own_addresses_);
}

void GlooContext::interrupt() {
  const std::lock_guard lock(mutex_);
  is_interrupted_ = true;
  if (awaited_ != nullptr) {
    awaited_->abortWaitRecv();
    awaited_->abortWaitSend();
  }
  if (transportContext_) closeConnections();
}

}  // namespace wick::dist
