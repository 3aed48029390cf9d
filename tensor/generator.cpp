#include "wick/tensor/generator.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "wick/tensor/check.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/random.h"
#include "wick/tensor/watcher.h"

namespace wick {
namespace {

Tensor as_tensor(RandomKey& key) { return from_blob(&key, {random_key_length}, {.dtype = DType::int64}); }

std::mutex process_mutex;
RandomKey process_sequence{};

RandomKey*& own_sequence() {
  thread_local RandomKey* next = nullptr;
  return next;
}

/// Calls `body` with the next key of the sequence that this thread draws from.
template <class Body>
auto with_sequence(const Body& body) {
  if (own_sequence() != nullptr) return body(*own_sequence());
  const std::lock_guard lock(process_mutex);
  return body(process_sequence);
}

std::atomic<int64_t> rank_in_job = 0;
std::atomic<uint64_t> last_seed = 0;

SeedExchange& seed_exchange() {
  static SeedExchange exchange;
  return exchange;
}

}  // namespace

RandomKey next_host_key() {
  TensorWatcher::note(TensorWatcher::Access::draw, "rand");
  return with_sequence([](RandomKey& next) { return RandomKey{next.seed, next.stream, next.draw++}; });
}

OwnSequence::OwnSequence(const RandomKey& first)
    : next_(first), outer_(std::exchange(own_sequence(), &next_)) {}

OwnSequence::~OwnSequence() { own_sequence() = outer_; }

void set_random_rank(int64_t rank) { rank_in_job = rank; }

int64_t random_rank() { return rank_in_job; }

uint64_t initial_seed() { return last_seed; }

void set_seed_exchange(SeedExchange exchange) { seed_exchange() = std::move(exchange); }

std::optional<uint64_t> seed_of_rank_zero() {
  return seed_exchange() ? seed_exchange()(initial_seed()) : std::nullopt;
}

Tensor next_random_key(Device device) {
  Tensor key = allocate({random_key_length}, DType::int64, device);
  kernels<RandomKernels>(device).store_key(next_host_key(), key);
  return key;
}

void manual_seed(uint64_t seed, uint32_t stream) {
  with_sequence([&](RandomKey& next) { next = {seed, stream, 0}; });
  if (own_sequence() == nullptr) last_seed = seed;
}

Tensor get_rng_state() {
  return with_sequence([](RandomKey& next) { return copy_of(as_tensor(next)); });
}

void set_rng_state(const Tensor& state) {
  check_defined("set_rng_state", {"state", state});
  if (state.dtype() != DType::int64 || state.shape() != Shape{random_key_length}) {
    fail("set_rng_state", "state {} is {}, but get_rng_state gives int64 [{}]", state.shape(), state.dtype(),
         random_key_length);
  }
  with_sequence([&](RandomKey& next) { copy_into(as_tensor(next), state); });
}

}  // namespace wick
