// Copy, fill and add on a GPU.
#include "wick/tensor/cuda/map.cuh"
#include "wick/tensor/cuda/transfer.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace cuda {
namespace {

struct Identity {
  template <class C>
  __device__ C operator()(const C (&in)[1]) const {
    return in[0];
  }
};

struct AddScaled {
  template <class C>
  __device__ C operator()(const C (&in)[2]) const {
    using W = Wrapping<C>;
    const W alpha = std::is_integral_v<C> ? static_cast<W>(integer) : static_cast<W>(real);
    return static_cast<C>(static_cast<W>(in[0]) + alpha * static_cast<W>(in[1]));
  }

  float real;
  int64_t integer;
};

void assign(const char* name, const Tensor& target, const Operand& source, DType from) {
  const Device device = target.device();
  const MapOperands<1> operands(target, {source});
  // The casts of mixed precision and of a batch's pixels have packed kernels of their own.
  if (operands.is_packed(DType::bfloat16, DType::float32))
    return map_packed<BFloat16, float>(name, device, Identity(), operands);
  if (operands.is_packed(DType::float32, DType::bfloat16))
    return map_packed<float, BFloat16>(name, device, Identity(), operands);
  if (operands.is_packed(DType::float32, DType::uint8))
    return map_packed<float, uint8_t>(name, device, Identity(), operands);
  if (is_floating(from)) return map_real(name, device, Identity(), operands);
  map_strided<int64_t>(name, device, Identity(), operands);
}

struct CudaCopy final : CopyKernels {
  void copy(const Tensor& target, const Tensor& source) const override {
    if (target.device() != source.device()) return transfer(target, source);
    assign("copy", target, source, source.dtype());
  }

  void fill(const Tensor& target, Scalar value) const override {
    const bool is_bool = target.dtype() == DType::boolean;
    assign("fill", target, is_bool ? Scalar(convert<bool>(value)) : value, target.dtype());
  }

  void add(const Tensor& target, const Operand& source, Scalar alpha) const override {
    map("add", AddScaled{convert<float>(alpha), convert<int64_t>(alpha)}, target, target, source);
  }
};

}  // namespace
}  // namespace cuda

const CopyKernels& CopyKernels::cuda() { return instance<cuda::CudaCopy>; }

}  // namespace wick
