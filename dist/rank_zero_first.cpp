// The scope that rank 0 goes through first.
#include <exception>

#include "wick/dist/process_group.h"

namespace wick::dist {
namespace {

std::string scope_key(int64_t number) { return "rank 0 has left scope " + std::to_string(number); }

}  // namespace

RankZeroFirst::RankZeroFirst(World world)
    : world_(std::move(world)), exceptions_before_(std::uncaught_exceptions()) {
  World::State& state = World::State::of(world_);
  const int64_t number = ++state.scopes_begun;
  if (state.group) {
    state.group->monitor().record({.kind = CollectiveCall::Kind::rank_zero_first});
    if (world_.rank() != 0) state.group->await(scope_key(number), std::nullopt);
  }
  state.open_scopes.push_back(number);
}

RankZeroFirst::~RankZeroFirst() {
  World::State& state = World::State::of(world_);
  const int64_t number = state.open_scopes.back();
  state.open_scopes.pop_back();
  if (!state.group || world_.rank() != 0) return;
  try {
    if (std::uncaught_exceptions() > exceptions_before_) {
      state.group->pass_on_exception();
    } else {
      state.group->post(scope_key(number), "yes");
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it.
  }
}

}  // namespace wick::dist
