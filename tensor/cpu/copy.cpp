// Copy, fill and add on the CPU.
#include "wick/tensor/cpu/flat_view.h"
#include "wick/tensor/cpu/strided_copy.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace {

void assign(const Tensor& target, const Operand& source) {
  const Shape order = dim_order(target);
  const DType dtype = target.dtype();
  const cpu::FlatView to(target, order);
  const cpu::FlatView from(source, order);
  cpu::for_each_block(target.numel(), [&](int64_t begin, int64_t count) {
    if (void* in_place = to.direct(begin, count, dtype)) return from.gather(begin, count, in_place, dtype);
    alignas(64) std::array<std::byte, cpu::block_size * sizeof(double)> buffer;
    from.gather(begin, count, buffer.data(), dtype);
    to.scatter(begin, count, buffer.data(), dtype);
  });
}

struct CpuCopy final : CopyKernels {
  void copy(const Tensor& target, const Tensor& source) const override {
    if (target.dtype() == source.dtype()) return cpu::strided_copy(target, source);
    assign(target, source);
  }

  void fill(const Tensor& target, Scalar value) const override { assign(target, value); }

  void add(const Tensor& target, const Operand& source, Scalar alpha) const override {
    visit_compute(target.dtype(), [&]<class T>() {
      using W = Wrapping<T>;
      const auto scale = static_cast<W>(alpha.to<T>());
      const auto add = [scale](T a, T b) {
        return static_cast<T>(static_cast<W>(a) + scale * static_cast<W>(b));
      };
      cpu::map<T>(add, target, target, source);
    });
  }
};

}  // namespace

const CopyKernels& CopyKernels::cpu() { return instance<CpuCopy>; }

}  // namespace wick
