// Element-wise loops over any strides and types. Each operand is read as a flat sequence in the output's
// order, a block at a time, so a kernel's own loop only ever sees contiguous values of one type.
#pragma once

#include <array>
#include <tuple>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

/// The elements in a block. A few blocks of this size fit in the first-level cache.
inline constexpr int64_t block_size = 1024;

template <class T>
using Block = std::array<T, block_size>;

template <class T>
inline constexpr DType stored_dtype = dtype_of<T>;
template <>
inline constexpr DType stored_dtype<BFloat16> = DType::bfloat16;

/// A tensor's elements in the sequence that `order` gives them, or one number repeated.
class FlatView {
 public:
  FlatView(const Operand& operand, const Shape& order);

  /// Converts elements [begin, begin + count) into `values`, an array of `dtype`.
  void gather(int64_t begin, int64_t count, void* values, DType dtype) const;
  /// Converts `values`, an array of `dtype`, into those elements.
  void scatter(int64_t begin, int64_t count, const void* values, DType dtype) const;
  /// Where those elements are, counted from the first one of the tensor.
  void offsets(int64_t begin, int64_t count, int64_t* out) const;
  /// Those elements in place, if they are adjacent and of type `dtype`; otherwise null.
  void* direct(int64_t begin, int64_t count, DType dtype) const;

  /// The elements in place if possible, else in `buffer`.
  template <class T>
  const T* read(int64_t begin, int64_t count, Block<T>& buffer) const {
    if (const void* in_place = direct(begin, count, stored_dtype<T>)) return static_cast<const T*>(in_place);
    gather(begin, count, buffer.data(), stored_dtype<T>);
    return buffer.data();
  }

 private:
  template <class Body>
  void for_each_run(int64_t begin, int64_t count, const Body& body) const;

  bool is_number_;
  Scalar number_;
  void* data_ = nullptr;
  DType dtype_ = DType::float32;
  Walk walk_;
};

/// Calls `body(begin, count)` for each block of `total` elements, in parallel.
template <class Body>
void for_each_block(int64_t total, const Body& body) {
  parallel_for(ceil_div(total, block_size), block_size, [&](int64_t first, int64_t last) {
    for (int64_t begin = first * block_size; begin < last * block_size && begin < total;
         begin += block_size) {
      body(begin, std::min(block_size, total - begin));
    }
  });
}

/// The part of map() that does not depend on the function, so that it is compiled once for each type.
template <class In, class Out, size_t N>
void map_blocks(const Tensor& out, const std::array<Operand, N>& inputs,
                const std::function<void(Out*, const std::array<const In*, N>&, int64_t)>& loop) {
  const Shape order = dim_order(out);
  const FlatView target(out, order);
  const auto sources =
      std::apply([&](const auto&... input) { return std::array{FlatView(input, order)...}; }, inputs);
  for_each_block(out.numel(), [&](int64_t begin, int64_t count) {
    alignas(64) std::array<Block<In>, N> buffers;
    std::array<const In*, N> values{};
    for (size_t i = 0; i < N; ++i) values[i] = sources[i].read(begin, count, buffers[i]);
    if (void* in_place = target.direct(begin, count, stored_dtype<Out>)) {
      return loop(static_cast<Out*>(in_place), values, count);
    }
    alignas(64) Block<Out> results;
    loop(results.data(), values, count);
    target.scatter(begin, count, results.data(), stored_dtype<Out>);
  });
}

/// out = function(inputs...), with the inputs converted to In. They have the shape of `out`, and one may be
/// `out` itself.
template <class In, class Function, class... Inputs>
void map(const Function& function, const Tensor& out, const Inputs&... inputs) {
  constexpr size_t n = sizeof...(Inputs);
  using Out = std::invoke_result_t<Function, std::conditional_t<true, In, Inputs>...>;
  using Values = std::array<const In*, n>;
  const auto loop = [&](Out* results, const Values& values, int64_t count) {
    vectorized([=] {
      const auto run = [=](const auto*... input) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) results[i] = function(input[i]...);
      };
      std::apply(run, values);
    });
  };
  map_blocks<In, Out, n>(out, {Operand(inputs)...}, loop);
}

/// As map(), for the commonest functions of two operands. If all three tensors are bfloat16, elements are
/// converted in registers, and not in passes of their own.
template <class In, class Function>
void map_arithmetic(const Function& function, const Tensor& out, const Operand& a, const Operand& b) {
  if constexpr (std::is_same_v<In, float>) {
    const auto is_bfloat16 = [](const Tensor& x) { return x.defined() && x.dtype() == DType::bfloat16; };
    if (is_bfloat16(out) && is_bfloat16(a.tensor()) && is_bfloat16(b.tensor()))
      return map<BFloat16>([=](float left, float right) { return BFloat16(function(left, right)); }, out, a,
                           b);
  }
  map<In>(function, out, a, b);
}

}  // namespace wick::cpu
