#include "wick/dist/rendezvous/rendezvous.h"

#include <map>
#include <mutex>

#include "wick/dist/rendezvous/environment.h"
#include "wick/dist/rendezvous/handshake.h"
#include "wick/dist/store/socket.h"
#include "wick/dist/store/store_server.h"

namespace wick::dist {
namespace {

/// It runs until the process ends, because another rank may ask for the job's next world before this one has
/// left the last.
std::shared_ptr<StoreServer> server_at(const Endpoint& listener) {
  // Time for the others to read the last keys, such as the cause of a failure.
  constexpr Seconds linger(5);
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<StoreServer>> servers;
  const std::lock_guard lock(mutex);
  auto& server = servers[to_string(listener)];
  if (!server) server = std::make_shared<StoreServer>(listener, linger);
  return server;
}

}  // namespace

std::optional<Rendezvous> find_job(Seconds timeout) {
  const auto job = read_job_environment();
  if (!job) return std::nullopt;
  const auto server = job->listener ? server_at(*job->listener) : nullptr;
  Rendezvous rendezvous = meet_ranks(*job, timeout);
  rendezvous.server = server;
  return rendezvous;
}

}  // namespace wick::dist
