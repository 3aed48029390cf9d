// One matrix product on the CPU: oneDNN's for float32 where the build has it, and otherwise Eigen's.
#pragma once

#include <cstdint>

#include "wick/ops/kernels/matmul.h"

namespace wick::cpu {

template <class T>
struct Matrix {
  const T* data;
  MatrixLayout layout;
};

/// c [m, n] = a [m, k] b [k, n], or that added to c. `c` is row-major, with `c_leading` between rows.
template <class T>
struct Gemm {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<T> a;
  Matrix<T> b;
  T* c;
  int64_t c_leading;
  bool accumulate;
};

/// No size may be 0. The product uses all threads, unless it is called from a parallel loop.
void gemm(const Gemm<float>& product);
void gemm(const Gemm<double>& product);

}  // namespace wick::cpu
