// Gather and scatter on the CPU.
#include "wick/ops/kernels/index.h"

#include <numeric>
#include <optional>
#include <span>

#include "wick/tensor/cpu/flat_view.h"

namespace wick {
namespace {

/// Where in `x` each element of `picked` belongs, a block at a time.
class Places {
 public:
  Places(BadIndex::Source source, const Tensor& x, int64_t dim, const Tensor& index, const Shape& order)
      : source_(source),
        limit_(x.size(dim)),
        stride_(x.strides()[dim]),
        index_(index, order),
        rest_(ignoring_dim(x, dim, index.shape()), order) {}

  void find(int64_t begin, int64_t count, cpu::Block<int64_t>& offsets) const {
    cpu::Block<int64_t> buffer;
    const int64_t* indices = index_.read(begin, count, buffer);
    rest_.offsets(begin, count, offsets.data());
    for (int64_t i = 0; i < count; ++i) {
      if (indices[i] < 0 || indices[i] >= limit_) BadIndex{source_, indices[i], limit_}.raise();
      offsets[i] += indices[i] * stride_;
    }
  }

 private:
  BadIndex::Source source_;
  int64_t limit_;
  int64_t stride_;
  cpu::FlatView index_;
  cpu::FlatView rest_;
};

/// An index that names whole slices, as index_select's does. `x` is then rows of `length` elements,
/// [outer, limit, length], and `picked` is [outer, indices, length].
struct Slices {
  /// Nothing unless the index is such a one, and both tensors are dense in `order`.
  static std::optional<Slices> find(BadIndex::Source source, const Tensor& x, int64_t dim,
                                    const Tensor& index, const Tensor& picked, const Shape& order) {
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (d != dim && (index.size(d) != x.size(d) || (index.size(d) > 1 && index.strides()[d] != 0)))
        return {};
    }
    const Shape strides = dense_strides(x.shape(), order);
    if (!has_strides(x, strides) || !has_strides(picked, dense_strides(picked.shape(), order))) return {};
    const Slices slices{elements<int64_t>(index),
                        index.strides()[dim],
                        index.size(dim),
                        x.size(dim),
                        strides[dim],
                        picked.numel() / index.size(dim) / strides[dim]};
    for (int64_t i = 0; i < slices.count; ++i) {
      if (slices.index(i) < 0 || slices.index(i) >= slices.limit)
        BadIndex{source, slices.index(i), slices.limit}.raise();
    }
    return slices;
  }

  int64_t index(int64_t i) const { return indices[i * index_stride]; }

  void gather(const std::byte* x, std::byte* picked, int64_t element_bytes) const {
    const int64_t bytes = length * element_bytes;
    cpu::parallel_for(outer * count, length, [&](int64_t first, int64_t last) {
      for (int64_t o = first / count; o * count < last; ++o) {
        for (int64_t i = std::max<int64_t>(first - o * count, 0); i < std::min(last - o * count, count); ++i)
          std::memcpy(picked + (o * count + i) * bytes, x + (o * limit + index(i)) * bytes, bytes);
      }
    });
  }

  /// Each thread owns some rows of `x`, and goes through the whole index for what belongs in them.
  template <class T>
  void scatter_add(T* x, const T* picked) const {
    const auto add_to_rows = [*this, x, picked](int64_t first, int64_t last) {
      for (int64_t o = first / limit; o * limit < last; ++o) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t row = o * limit + index(i);
          if (row < first || row >= last) continue;
          const T* terms = picked + (o * count + i) * length;
#pragma omp simd
          for (int64_t j = 0; j < length; ++j) x[row * length + j] += terms[j];
        }
      }
    };
    cpu::parallel_vectorized(outer * limit, ceil_div(count * length, limit), add_to_rows);
  }

  /// As scatter_add() into zeros. The slices are first sorted by their row, which is then written only once.
  template <class T>
  void sum_by_row(T* x, const T* picked) const {
    // The slices of row r are sorted[starts[r]] to before sorted[starts[r + 1]].
    std::vector<int64_t> starts(limit + 2);
    for (int64_t i = 0; i < count; ++i) ++starts[index(i) + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int64_t> sorted(count);
    for (int64_t i = 0; i < count; ++i) sorted[starts[index(i) + 1]++] = i;
    const auto sum_rows = [*this, x, picked, start = starts.data(), all = sorted.data()](int64_t first,
                                                                                         int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        const std::span<const int64_t> slices(all + start[row % limit], all + start[row % limit + 1]);
        for (int64_t begin = 0; begin < length; begin += cpu::block_size) {
          const int64_t size = std::min(cpu::block_size, length - begin);
          const T* const terms = picked + row / limit * count * length + begin;
          T* const out = x + row * length + begin;
          if (slices.empty()) {
            std::memset(static_cast<void*>(out), 0, size * sizeof(T));
            continue;
          }
          if (slices.size() == 1) {
            std::copy_n(terms + slices[0] * length, size, out);
            continue;
          }
          alignas(64) cpu::Block<Compute<T>> sums;
          std::fill_n(sums.begin(), size, 0);
          for (const int64_t slice : slices) {
            for (int64_t j = 0; j < size; ++j) sums[j] += terms[slice * length + j];
          }
          for (int64_t j = 0; j < size; ++j) out[j] = convert<T>(sums[j]);
        }
      }
    };
    cpu::parallel_vectorized(outer * limit, ceil_div((count + limit) * length, limit), sum_rows);
  }

  const int64_t* indices;
  int64_t index_stride;
  int64_t count;
  int64_t limit;
  int64_t length;
  int64_t outer;
};

void scatter_add_in_turn(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& picked) {
  const Shape order = dim_order(x);
  const Places places(BadIndex::Source::scatter_add, x, dim, index, order);
  const cpu::FlatView source(picked, order);
  visit_compute(x.dtype(), [&]<class T>() {
    auto* out = elements<Wrapping<T>>(x);
    for (int64_t begin = 0; begin < picked.numel(); begin += cpu::block_size) {
      const int64_t count = std::min(cpu::block_size, picked.numel() - begin);
      cpu::Block<int64_t> offsets;
      cpu::Block<T> buffer;
      places.find(begin, count, offsets);
      const T* terms = source.read(begin, count, buffer);
      for (int64_t i = 0; i < count; ++i) out[offsets[i]] += terms[i];
    }
  });
}

struct CpuIndex final : IndexKernels {
  void gather(BadIndex::Source source, const Tensor& x, int64_t dim, const Tensor& index,
              const Tensor& picked) const override {
    if (picked.numel() == 0) return;
    const Shape order = dim_order(picked);
    if (const auto slices = Slices::find(source, x, dim, index, picked, order))
      return slices->gather(elements<std::byte>(x), elements<std::byte>(picked), element_size(x.dtype()));
    const Places places(source, x, dim, index, order);
    visit_dtype(x.dtype(), [&]<class T>() {
      const T* in = elements<T>(x);
      T* out = elements<T>(picked);
      cpu::for_each_block(picked.numel(), [&](int64_t begin, int64_t count) {
        cpu::Block<int64_t> offsets;
        places.find(begin, count, offsets);
        for (int64_t i = 0; i < count; ++i) out[begin + i] = in[offsets[i]];
      });
    });
  }

  Tensor gather_gradient(const Shape& shape, const Shape& order, int64_t dim, const Tensor& index,
                         const Tensor& grad) const override {
    // Shorter slices do not repay their sorting.
    constexpr int64_t shortest = 32;
    if (grad.numel() > 0 && dense_strides(shape, order)[dim] >= shortest) {
      Tensor out = allocate(shape, order, grad.dtype(), grad.device());
      if (const auto slices = Slices::find(BadIndex::Source::scatter_add, out, dim, index, grad, order)) {
        visit_floating(grad.dtype(),
                       [&]<class T>() { slices->sum_by_row(elements<T>(out), elements<T>(grad)); });
        return out;
      }
    }
    return IndexKernels::gather_gradient(shape, order, dim, index, grad);
  }

  // No two threads share a place, and a place gets its terms in the index's order, so results repeat.
  void scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& picked) const override {
    if (picked.numel() == 0) return;
    if (const auto slices =
            Slices::find(BadIndex::Source::scatter_add, x, dim, index, picked, dim_order(x))) {
      return visit_compute(x.dtype(), [&]<class T>() {
        slices->scatter_add(elements<Wrapping<T>>(x), elements<const Wrapping<T>>(picked));
      });
    }
    // Only elements of one line along `dim` can meet, so the threads share the longest other dimension.
    Shape others = index.shape();
    others[dim] = 0;
    const int64_t shared = std::ranges::max_element(others) - others.begin();
    if (shared == dim) return scatter_add_in_turn(x, dim, index, picked);
    cpu::parallel_for(others[shared], picked.numel() / others[shared], [&](int64_t first, int64_t last) {
      const auto part = [&](const Tensor& tensor) { return view::slice(tensor, shared, first, last); };
      scatter_add_in_turn(part(x), dim, part(index), part(picked));
    });
  }
};

}  // namespace

const IndexKernels& IndexKernels::cpu() { return instance<CpuIndex>; }

}  // namespace wick
