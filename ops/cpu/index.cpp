// Gather and scatter on the CPU.
#include "wick/ops/kernels/index.h"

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

struct CpuIndex final : IndexKernels {
  void gather(BadIndex::Source source, const Tensor& x, int64_t dim, const Tensor& index,
              const Tensor& picked) const override {
    const Shape order = dim_order(picked);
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

  // It runs on one thread, since indices may repeat.
  void scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& picked) const override {
    const Shape order = dim_order(x);
    const Places places(BadIndex::Source::gather, x, dim, index, order);
    const cpu::FlatView source(picked, order);
    visit_compute(x.dtype(), [&]<class T>() {
      T* out = elements<T>(x);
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
};

}  // namespace

const IndexKernels& IndexKernels::cpu() { return instance<CpuIndex>; }

}  // namespace wick
