#include "wick/data/images/pixel_lease.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "wick/data/images/decode.h"

namespace wick::data {
namespace {

constexpr int64_t most_usual_pixels = int64_t{1} << 24;

struct Claims {
  std::mutex mutex;
  std::condition_variable has_room;
  int64_t pixels = 0;
};

Claims& all_claims() {
  // It is never destroyed, since workers may outlive main().
  static auto* const claims = new Claims;
  return *claims;
}

thread_local int open_leases = 0;
thread_local int64_t own_claim = 0;

}  // namespace

PixelLease::PixelLease() { ++open_leases; }

PixelLease::~PixelLease() {
  if (--open_leases > 0 || own_claim == 0) return;
  Claims& claims = all_claims();
  const std::scoped_lock lock(claims.mutex);
  claims.pixels -= std::exchange(own_claim, 0);
  claims.has_room.notify_all();
}

void PixelLease::claim(int64_t pixels) const {
  if (pixels <= most_usual_pixels || own_claim > 0) return;
  Claims& claims = all_claims();
  std::unique_lock lock(claims.mutex);
  claims.has_room.wait(lock, [&] { return claims.pixels == 0 || claims.pixels + pixels <= most_pixels; });
  claims.pixels += pixels;
  own_claim = pixels;
}

}  // namespace wick::data
