// Checks of settings and of saved state, for optimisers and schedules. NaN passes none of them.
#pragma once

#include <cmath>
#include <string>

#include "wick/tensor/check.h"
#include "wick/tensor/state_dict.h"

namespace wick::optim {

inline void check_not_negative(std::string_view op, std::string_view name, double value) {
  if (!(value >= 0) || std::isinf(value))
    fail(op, "{} is {}, but must be finite and not negative", name, value);
}

template <class Number>
void check_positive(std::string_view op, std::string_view name, Number value) {
  if (!(value > 0)) fail(op, "{} is {}, but must be positive", name, value);
}

inline void check_fraction(std::string_view op, std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) fail(op, "{} is {}, but must be in [0, 1]", name, value);
}

inline void check_below_one(std::string_view op, std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) fail(op, "{} is {}, but must be in [0, 1)", name, value);
}

/// Takes the entries of a saved state one by one, so as to know at the end whether any was left.
class StateReader {
 public:
  /// `owner` is what the state should have come from, such as "Adam".
  StateReader(std::string_view owner, const StateDict& state);

  bool contains(const std::string& key) const { return state_.contains(key); }
  /// A tensor of this shape.
  Tensor take(const std::string& key, const Shape& shape);
  /// The same, if it is floating.
  Tensor take_floating(const std::string& key, const Shape& shape);
  /// A single int64 that is not negative.
  int64_t take_count(const std::string& key);
  /// A list of int64, of any length.
  std::vector<int64_t> take_integers(const std::string& key);
  /// A list of floating numbers, of any length.
  std::vector<double> take_reals(const std::string& key);
  void check_all_taken() const;

 private:
  std::string_view owner_;
  const StateDict& state_;
  StateDict taken_;
};

}  // namespace wick::optim
