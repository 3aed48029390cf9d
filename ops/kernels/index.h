// Kernels that read or write along one dimension at given indices.
#pragma once

#include "wick/tensor/backend.h"
#include "wick/tensor/view.h"

namespace wick {

/// An index or label outside its range, with what its message needs. Only a kernel sees the values, so
/// kernels report it, and touch no memory for it. A back end that queues its work may report it late.
struct BadIndex {
  enum class Source : uint8_t {
    gather,
    index_select,
    subscript,
    scatter_add,
    embedding,
    cross_entropy,
    nll_loss
  };
  Source source;
  int64_t value;
  int64_t limit;

  [[noreturn]] void raise() const;
};

/// `x` in the shape of an index, always at place 0 along `dim`: what the index's own share is added to.
inline Tensor ignoring_dim(const Tensor& x, int64_t dim, const Shape& shape) {
  Shape strides = x.strides();
  strides[dim] = 0;
  return view::strided(x, shape, strides);
}

/// `index` is int64 and has the shape of `picked`, which is no larger than `x` in any dimension but `dim`.
/// All three have any strides, except that the one that is written is dense.
struct IndexKernels : KernelFamily {
  static const IndexKernels& cpu();
  static const IndexKernels& cuda();

  virtual void gather(BadIndex::Source source, const Tensor& x, int64_t dim, const Tensor& index,
                      const Tensor& picked) const = 0;
  /// The reverse: adds each element of `picked` to its place in `x`, which is float32, float64 or int64 like
  /// it. On a GPU the order of the additions is fixed only in the deterministic mode.
  virtual void scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& picked) const = 0;
  /// The gradient of gather(), in the type of `grad` or its compute type. It is a scatter_add() into zeros,
  /// unless the back end knows better.
  virtual Tensor gather_gradient(const Shape& shape, const Shape& order, int64_t dim, const Tensor& index,
                                 const Tensor& grad) const;
};

}  // namespace wick
