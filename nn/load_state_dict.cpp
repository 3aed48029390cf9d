// Matching a saved state's keys to a module's, and copying it in only once all of it is known to fit.
#include <fmt/format.h>

#include <unordered_map>

#include "wick/nn/module.h"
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
  return items.empty() ? "" : fmt::format("\n  {} ({}): {}", title, items.size(), fmt::join(items, ", "));
}

}  // namespace

IncompatibleKeys Module::load_state_dict(const StateDict& state, LoadStateDictOptions options) {
  const StateDict own = state_dict();
  IncompatibleKeys keys;
  const StateDict matched = match_keys(own, state, keys.unexpected_keys);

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
  return keys;
}

}  // namespace wick::nn
