#include "wick/dist/gloo_context.h"

#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <cstdlib>

#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

using gloo::transport::UnboundBuffer;
using std::chrono::milliseconds;

class GlooStore final : public gloo::rendezvous::Store {
 public:
  explicit GlooStore(const EngineSetup& setup) : store_(&setup.store), timeout_(setup.timeout) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_->set("gloo/" + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const auto value = store_->get("gloo/" + key, timeout_);
    if (!value) fail("Gloo", "a rank gave no address within the timeout of {} s", timeout_.count());
    return {value->begin(), value->end()};
  }
  /// Gloo follows it with get(), which waits.
  void wait(const std::vector<std::string>& /*keys*/) override {}
  using gloo::rendezvous::Store::wait;

 private:
  dist::Store* store_;
  Seconds timeout_;
};

gloo::transport::tcp::attr where_to_listen(const EngineSetup& setup) {
  gloo::transport::tcp::attr place;
  const char* chosen = std::getenv("GLOO_SOCKET_IFNAME");
  if (chosen != nullptr && *chosen != '\0' && setup.placement.local_size < setup.placement.size) {
    // PyTorch takes a list.
    const std::string_view names = chosen;
    place.iface = names.substr(0, names.find(','));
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
  /// The lane keeps the time. Gloo's own timeout would close the connections before the cause is known.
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
    : gloo::rendezvous::Context(static_cast<int>(place.rank), static_cast<int>(place.size)) {}

void GlooContext::connect(const EngineSetup& setup) {
  // Gloo waits five times this for a connection.
  setTimeout(std::chrono::ceil<milliseconds>(setup.timeout / 5));
  const gloo::transport::tcp::attr place = where_to_listen(setup);
  try {
    GlooStore store(setup);
    auto device = start_device(place);
    connectFullMesh(store, device);
  } catch (const gloo::Exception& error) {
    fail("Gloo", "cannot connect from {}: {}. Set GLOO_SOCKET_IFNAME to an interface that all machines share",
         place.iface + place.hostname, error.what());
  } catch (const gloo::EnforceNotMet& error) {
    fail("Gloo", "cannot listen on {}: {}. Set GLOO_SOCKET_IFNAME to an interface that all machines share",
         place.iface + place.hostname, error.what());
  }
  transportContext_ = std::make_shared<Transport>(*this, transportContext_);
  const std::lock_guard lock(mutex_);
  is_connected_ = true;
}

void GlooContext::interrupt() {
  const std::lock_guard lock(mutex_);
  is_interrupted_ = true;
  if (awaited_ != nullptr) {
    awaited_->abortWaitRecv();
    awaited_->abortWaitSend();
  }
  if (is_connected_) closeConnections();
}

}  // namespace wick::dist
