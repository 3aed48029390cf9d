#include "wick/nn/state_part.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <unordered_map>

#include "wick/base/input_file.h"
#include "wick/nn/unwrapped.h"
#include "wick/tensor/check.h"

namespace wick::nn {
namespace {

/// It keeps the time in proportion to a file's size, whatever its names.
constexpr int deepest_prefix = 16;

/// Each prefix behind which over half of the module's tensors lie.
std::vector<std::string> fitting_prefixes(const StateDict& own, const std::vector<TensorInfo>& given) {
  std::unordered_map<std::string, Shape> shapes;
  for (const auto& [key, tensor] : own) shapes.emplace(unwrapped(key), tensor.shape());
  std::map<std::string, int64_t> matches;
  for (const TensorInfo& tensor : given) {
    size_t start = 0;
    for (int depth = 0; depth <= deepest_prefix; ++depth) {
      const size_t dot = tensor.name.find('.', start);
      const auto found = shapes.find(unwrapped(tensor.name.substr(start)));
      // A wrapper's name counts to the prefix, or each part would be found twice.
      const bool is_wrapper =
          dot != std::string::npos && unwrapped(tensor.name.substr(start, dot + 1 - start)).empty();
      if (!is_wrapper && found != shapes.end() && found->second == tensor.shape)
        ++matches[tensor.name.substr(0, start)];
      if (dot == std::string::npos) break;
      start = dot + 1;
    }
  }
  std::vector<std::string> prefixes;
  for (const auto& [prefix, count] : matches) {
    if (2 * count > own.size()) prefixes.push_back(prefix);
  }
  return prefixes;
}

}  // namespace

StatePart::StatePart(std::string_view op, const StateDict& own, const std::vector<TensorInfo>& given,
                     const std::string& outer_key) {
  const std::vector<std::string> prefixes = fitting_prefixes(own, given);
  if (prefixes.empty()) return;
  const auto is_only_wrappers = [](const std::string& prefix) { return unwrapped(prefix).empty(); };
  if (std::ranges::any_of(prefixes, is_only_wrappers)) {
    // The state is the module's as a whole, so what else it holds is for load_state_dict to report.
    omits_counter_ = !own.contains(averaging_counter);
  } else if (prefixes.size() == 1) {
    prefix_ = prefixes.front();
  } else {
    const auto key_of = [&](const std::string& prefix) {
      const std::string outer = outer_key.empty() || outer_key == "." ? "" : outer_key + '.';
      return io::quote(outer + prefix.substr(0, prefix.size() - 1));
    };
    fail(op,
         "the weights under both {0} and {1} fit, so nothing was loaded; choose by {{.key = {0}}} when you "
         "load "
         "the file, or by wick convert --key",
         key_of(prefixes[0]), key_of(prefixes[1]));
  }
  announce(given);
}

bool StatePart::contains(const std::string& key) const {
  return key.starts_with(prefix_) && !(omits_counter_ && key == averaging_counter);
}

StateDict StatePart::of(const StateDict& state) const {
  StateDict part;
  for (const auto& [key, tensor] : state) {
    if (contains(key)) part.set(key.substr(prefix_.size()), tensor);
  }
  return part;
}

void StatePart::announce(const std::vector<TensorInfo>& given) const {
  const auto is_left_out = [&](const TensorInfo& tensor) { return !contains(tensor.name); };
  const int64_t others = std::ranges::count_if(given, is_left_out);
  if (prefix_.empty() && others == 0) return;
  std::string line = fmt::format("notice: took the {} tensors {}", std::ssize(given) - others,
                                 prefix_.empty() ? "of an averaged model" : "behind " + io::quote(prefix_));
  if (others > 0) {
    line += fmt::format(", and left out {}{}", io::quote(std::ranges::find_if(given, is_left_out)->name),
                        others > 1 ? fmt::format(" and {} more", others - 1) : "");
  }
  std::cerr << line + '\n';
}

}  // namespace wick::nn
