// Finding a module's weights in the state of something larger, where their keys have a prefix.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/tensor/io/contents.h"

namespace wick::nn {

/// The counter that PyTorch's AveragedModel keeps beside the weights.
inline constexpr const char* averaging_counter = "n_averaged";

/// The entries of a state that are meant for a module.
class StatePart {
 public:
  /// Takes the one prefix behind which `given` has most of the keys and shapes of `own`, or else all of
  /// `given`. It says so if it leaves anything out, and throws if two prefixes fit. `op` opens that error,
  /// and `outer_key` is the key by which `given` was chosen.
  StatePart(std::string_view op, const StateDict& own, const std::vector<TensorInfo>& given,
            const std::string& outer_key = "");

  bool contains(const std::string& key) const;
  /// The part's entries of `state`, without the prefix.
  StateDict of(const StateDict& state) const;

 private:
  void announce(const std::vector<TensorInfo>& given) const;

  /// It is empty, or ends in a dot.
  std::string prefix_;
  bool omits_counter_ = false;
};

}  // namespace wick::nn
