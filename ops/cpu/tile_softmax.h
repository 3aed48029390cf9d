// The softmax along the rows of a tile, in the steps that let a row go on in another tile.
#pragma once

#include <limits>

#include "wick/ops/cpu/tile.h"

namespace wick::cpu {

/// The score of a key that a query does not see.
template <class T>
inline constexpr T hidden_score = -std::numeric_limits<T>::infinity();

/// What is taken off a row's scores. A query that has seen no key gets weights of zero, and not NaN.
template <class T>
T shift_for(T maximum) {
  return maximum == hidden_score<T> ? 0 : maximum;
}

/// The scores are products * scale + bias. The bias may be one row for all, and hides the padding.
template <class T>
struct TileSoftmax {
  /// Raises each row's maximum to its largest score.
  void raise_maxima(T* maxima) const;
  /// Replaces the products with exp(score - maximum), and adds those to each row's sum.
  void exponentiate(const T* maxima, T* sums) const;
  /// Replaces the products with the weights, exp(score - maximum) * factor, and the weights' gradient with
  /// the scores'. `means` are those of each row's gradient under its weights, or null if the rows are whole.
  void backward(const T* maxima, const T* factors, const T* means, const Tile<T>& gradient) const;

  const Tile<T>& products;
  T scale;
  const Tile<T>& bias;
};

}  // namespace wick::cpu
