// Matching a saved state's keys to a module's, and copying it in only once all of it is known to fit.
#include <fmt/format.h>

#include <unordered_map>

#include "wick/base/utf8.h"
#include "wick/nn/module.h"
#include "wick/nn/state_part.h"
#include "wick/nn/unwrapped.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"

namespace wick::nn {
namespace {

/// The entries of `state` under the keys of `own` that they stand for. The others go to `unexpected`.
StateDict match_keys(const StateDict& own, const StateDict& state, std::vector<std::string>& unexpected) {
  std::unordered_multimap<std::string, std::string> by_unwrapped;
  for (const auto& [key, tensor] : own) {
    if (!state.contains(key)) by_unwrapped.emplace(unwrapped(key), key);
  }
  StateDict matched;
  for (const auto& [key, tensor] : state) {
    const std::string bare = unwrapped(key);
    if (own.contains(key)) {
      matched.set(key, tensor);
    } else if (by_unwrapped.count(bare) == 1) {
      matched.set(by_unwrapped.extract(bare).mapped(), tensor);
    } else {
      unexpected.push_back(key);
    }
  }
  return matched;
}

/// Old PyTorch files hold a single number as [1].
bool fits(const Shape& given, const Shape& wanted) {
  return given == wanted || (wanted.empty() && given == Shape{1});
}

/// Files from before PyTorch 0.4.1, and some converted ones, lack batch norm's counter.
bool is_optional(const std::string& key) {
  return key == "num_batches_tracked" || key.ends_with(".num_batches_tracked");
}

std::string listed(std::string_view title, const std::vector<std::string>& items) {
  constexpr size_t most_shown = 3;
  constexpr size_t longest = 160;
  if (items.empty()) return "";
  std::string line = fmt::format("\n  {} ({}): ", title, items.size());
  for (size_t i = 0; i < std::min(items.size(), most_shown); ++i)
    line += (i > 0 ? ", " : "") + io::printable(items[i].substr(0, longest));
  return items.size() > most_shown ? line + ", ..." : line;
}

/// If `state` is that of something that held the module, this is the part for the module. The other keys go
/// to `left_out`.
StateDict own_part(const StateDict& own, const StateDict& state, std::vector<std::string>& left_out) {
  std::vector<std::string> unexpected;
  if (!match_keys(own, state, unexpected).empty() && !state.contains(averaging_counter)) return state;
  std::vector<TensorInfo> given;
  for (const auto& [key, tensor] : state) given.push_back({.name = key, .shape = tensor.shape()});
  const StatePart part("load_state_dict", own, given);
  for (const auto& [key, tensor] : state) {
    if (!part.contains(key)) left_out.push_back(key);
  }
  return part.of(state);
}

}  // namespace

IncompatibleKeys Module::load_state_dict(const StateDict& state, LoadStateDictOptions options) {
  const StateDict own = state_dict();
  IncompatibleKeys keys;
  std::vector<std::string> left_out;
  const StateDict matched = match_keys(own, own_part(own, state, left_out), keys.unexpected_keys);

  std::vector<std::string> misshapen;
  for (const auto& [key, target] : own) {
    if (!matched.contains(key)) {
      if (!is_optional(key)) keys.missing_keys.push_back(key);
    } else if (const Tensor& source = matched.at(key); !fits(source.shape(), target.shape())) {
      misshapen.push_back(
          fmt::format("{} is {} but the module's is {}", key, source.shape(), target.shape()));
    }
  }

  const bool none_match = matched.empty() && !(own.empty() && state.empty());
  const bool keys_differ = !keys.missing_keys.empty() || !keys.unexpected_keys.empty();
  if (none_match || !misshapen.empty() || (options.strict && keys_differ)) {
    fail("load_state_dict", "{}, so nothing was loaded{}{}{}",
         none_match ? "no key of the state is one of the module's" : "the state does not fit the module",
         listed("missing", keys.missing_keys), listed("unexpected", keys.unexpected_keys),
         listed("wrong shape", misshapen));
  }

  const NoGrad no_grad;
  for (const auto& [key, source] : matched) own.at(key).copy_(source.reshape(own.at(key).shape()));
  keys.unexpected_keys.insert(keys.unexpected_keys.end(), left_out.begin(), left_out.end());
  return keys;
}

}  // namespace wick::nn
