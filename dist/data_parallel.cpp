#include "wick/dist/data_parallel.h"

#include <optional>

#include "wick/base/trace.h"
#include "wick/dist/data_parallel/coalesced_broadcast.h"
#include "wick/dist/data_parallel/reducer.h"
#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/modes.h"

namespace wick::dist {
namespace {

constexpr std::string_view op = "DataParallel";

void set_no_sync(bool enabled) {
  if (std::exchange(no_sync_mode(), enabled) != enabled) note_flip(&no_sync_mode());
}

}  // namespace

NoSync::NoSync(bool enabled) : before_(no_sync_mode()) { set_no_sync(enabled); }

NoSync::~NoSync() { set_no_sync(before_); }

}  // namespace wick::dist

namespace wick::detail {

using namespace dist;

struct Replica::State {
  void pack_buffers() { buffers.emplace(module.named_buffers()).adopt_storage(); }

  nn::Module& module;
  World world;
  std::shared_ptr<GradientReducer> reducer;
  /// This is empty if buffers are not broadcast.
  std::optional<CoalescedBroadcast> buffers{};
  bool is_accumulating = false;
};

Replica::Replica(nn::Module& module, World world, const DataParallelOptions& options) {
  const ReducerOptions reduction{.caps = {options.first_bucket_cap_mb, options.bucket_cap_mb}};
  reduction.check(op);
  if (world.size() == 1) return;

  const auto reducer = std::make_shared<GradientReducer>(op, world, reduction);
  reducer->add(module.named_parameters());
  CoalescedBroadcast(module.named_parameters()).broadcast(world, 0);
  state_ = std::make_shared<State>(State{module, std::move(world), reducer});
  if (!options.broadcast_buffers) return;
  check_same_tensors(op, state_->world, module.named_buffers());
  state_->pack_buffers();
  state_->buffers->broadcast(state_->world, 0);
}

void Replica::before_forward() {
  if (!state_ || !state_->buffers || !is_grad_enabled() || !state_->module.is_training()) return;
  // As in PyTorch, only the first pass of an accumulation broadcasts.
  if (std::exchange(state_->is_accumulating, no_sync_mode())) return;
  const trace::Span span("broadcast buffers");
  if (!state_->buffers->fits()) state_->pack_buffers();
  state_->buffers->broadcast(state_->world, 0);
}

}  // namespace wick::detail
