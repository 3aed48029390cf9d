// Element-wise kernels: a fast one for operands of one type with dense rows, and one for any strides and
// types.
#pragma once

#include <array>

#include "wick/tensor/cuda/pack.cuh"
#include "wick/tensor/layout.h"

namespace wick::cuda {

/// The most elements that a thread moves at once.
inline constexpr int widest_pack = 8;

/// A tensor's elements in the sequence that `order` gives them, or one number repeated.
struct FlatView {
  FlatView() = default;
  FlatView(const Operand& operand, const Shape& order)
      : real(convert<float>(operand.number())), integer(convert<int64_t>(operand.number())) {
    if (!operand.is_tensor()) return;
    data = borrow_address(operand.tensor());
    dtype = operand.tensor().dtype();
    const Walk walk = collapse(operand.tensor(), order);
    rank = static_cast<int>(walk.shape.size());
    std::copy(walk.shape.begin(), walk.shape.end(), shape);
    std::copy(walk.strides.begin(), walk.strides.end(), strides);
  }

  WICK_HOST_DEVICE bool is_number() const { return rank == 0; }
  /// Whether the elements of each pack are neighbours in memory, and of this type.
  bool is_packed(DType wanted) const {
    return dtype == wanted && strides[rank - 1] == 1 && (rank == 1 || shape[rank - 1] % widest_pack == 0);
  }

  __device__ int64_t offset(int64_t position) const {
    int64_t sum = 0;
#pragma unroll 1
    for (int d = rank - 1; d > 0; --d) {
      const int64_t outer = position / shape[d];
      sum += (position - outer * shape[d]) * strides[d];
      position = outer;
    }
    return sum + position * strides[0];
  }

  /// C is float or int64_t.
  template <class C>
  __device__ C read(int64_t position) const {
    if (is_number()) return std::is_integral_v<C> ? static_cast<C>(integer) : static_cast<C>(real);
    const int64_t at = offset(position);
    switch (dtype) {
      case DType::float32: return convert<C>(static_cast<const float*>(data)[at]);
      case DType::bfloat16: return convert<C>(static_cast<const BFloat16*>(data)[at]);
      case DType::int64: return convert<C>(static_cast<const int64_t*>(data)[at]);
      default: return convert<C>(static_cast<const uint8_t*>(data)[at]);
    }
  }

  template <class C>
  __device__ void write(int64_t position, C value) const {
    const int64_t at = offset(position);
    switch (dtype) {
      case DType::float32: static_cast<float*>(data)[at] = convert<float>(value); break;
      case DType::bfloat16: static_cast<BFloat16*>(data)[at] = convert<BFloat16>(value); break;
      case DType::int64: static_cast<int64_t*>(data)[at] = convert<int64_t>(value); break;
      case DType::uint8: static_cast<uint8_t*>(data)[at] = convert<uint8_t>(value); break;
      default: static_cast<bool*>(data)[at] = convert<bool>(value);
    }
  }

  void* data = nullptr;
  DType dtype = DType::float32;
  int rank = 0;
  int64_t shape[max_rank] = {};
  int64_t strides[max_rank] = {};
  float real = 0;
  int64_t integer = 0;
};

template <int arity>
struct MapOperands {
  MapOperands(const Tensor& result, const std::array<Operand, arity>& operands) : total(result.numel()) {
    const Shape order = dim_order(result);
    out = FlatView(result, order);
    for (int i = 0; i < arity; ++i) in[i] = FlatView(operands[i], order);
  }

  bool is_packed(DType out_dtype, DType in_dtype) const {
    return out.is_packed(out_dtype) && std::all_of(in, in + arity, [&](const FlatView& view) {
             return view.is_number() || view.is_packed(in_dtype);
           });
  }

  int64_t total;
  FlatView out;
  FlatView in[arity];
};

template <class C, int arity, class Function>
__global__ void map_strided_kernel(Function function, const __grid_constant__ MapOperands<arity> operands) {
  for_each_item(operands.total, [&](int64_t position) {
    C arguments[arity];
#pragma unroll
    for (int i = 0; i < arity; ++i) arguments[i] = operands.in[i].template read<C>(position);
    operands.out.write(position, function(arguments));
  });
}

/// The narrower type decides, so that both sides move at least 8 bytes at a time.
template <class Out, class In>
inline constexpr int packed_width = sizeof(Out) == 4 && sizeof(In) == 4 ? 4 : widest_pack;

template <class Out, class In, int arity, class Function>
__global__ void map_packed_kernel(Function function, const __grid_constant__ MapOperands<arity> operands) {
  constexpr int width = packed_width<Out, In>;
  for_each_item(ceil_div(operands.total, width), [&](int64_t pack) {
    const int64_t first = pack * width;
    const int64_t left = operands.total - first;
    float inputs[arity][width] = {};
#pragma unroll
    for (int i = 0; i < arity; ++i) {
      const FlatView& in = operands.in[i];
      if (!in.is_number()) load(static_cast<const In*>(in.data) + in.offset(first), 0, left, inputs[i]);
    }
    float results[width];
#pragma unroll
    for (int lane = 0; lane < width; ++lane) {
      float arguments[arity];
#pragma unroll
      for (int i = 0; i < arity; ++i)
        arguments[i] = operands.in[i].is_number() ? operands.in[i].real : inputs[i][lane];
      results[lane] = function(arguments);
    }
    store(static_cast<Out*>(operands.out.data) + operands.out.offset(first), 0, left, results);
  });
}

template <class Out, class In, int arity, class Function>
void map_packed(const char* name, Device device, const Function& function,
                const MapOperands<arity>& operands) {
  launch(name, device, ceil_div(operands.total, packed_width<Out, In>),
         map_packed_kernel<Out, In, arity, Function>, function, operands);
}

template <class C, int arity, class Function>
void map_strided(const char* name, Device device, const Function& function,
                 const MapOperands<arity>& operands) {
  launch(name, device, operands.total, map_strided_kernel<C, arity, Function>, function, operands);
}

/// out = function(array of inputs), computed in float. The inputs have the shape of `out`.
template <int arity, class Function>
void map_real(const char* name, Device device, const Function& function, const MapOperands<arity>& operands) {
  if (operands.is_packed(DType::float32, DType::float32))
    return map_packed<float, float>(name, device, function, operands);
  if (operands.is_packed(DType::bfloat16, DType::bfloat16))
    return map_packed<BFloat16, BFloat16>(name, device, function, operands);
  map_strided<float>(name, device, function, operands);
}

/// The same in the compute type of `out`, which may be an integer.
template <class Function, class... Inputs>
void map(const char* name, const Function& function, const Tensor& out, const Inputs&... inputs) {
  const MapOperands<sizeof...(Inputs)> operands(out, {Operand(inputs)...});
  if (is_floating(out.dtype())) return map_real(name, out.device(), function, operands);
  map_strided<int64_t>(name, out.device(), function, operands);
}

}  // namespace wick::cuda
