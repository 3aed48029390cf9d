// Reductions on a GPU. Each merges in a fixed order, so results repeat.
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/reduce.h"

namespace wick {
namespace cuda {
namespace {

// An Op is a Reducer whose states come from `of(value, place)`, where `place` counts through one [n, inner].

template <class T>
struct Sum {
  using State = Wrapping<Compute<T>>;
  using Result = std::conditional_t<std::is_integral_v<T>, int64_t, T>;

  __device__ State identity() const { return 0; }
  __device__ State of(Compute<T> value, int64_t /*place*/) const { return static_cast<State>(value); }
  __device__ State merge(State a, State b) const { return a + b; }
  __device__ void finish(int64_t result, State sum) const {
    if constexpr (std::is_integral_v<T>) {
      out[result] = static_cast<int64_t>(sum);
    } else {
      out[result] = convert<T>(sum / divisor);
    }
  }

  Result* out;
  float divisor;
};

/// A value and where it is. A negative place stands for no value.
template <class C>
struct Candidate {
  C value;
  int64_t place;
};

template <class T>
struct Extreme {
  using State = Candidate<Compute<T>>;

  __device__ State identity() const { return {0, -1}; }
  __device__ State of(Compute<T> value, int64_t place) const { return {value, place}; }
  __device__ State merge(State a, State b) const {
    if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
    const State earlier = a.place < b.place ? a : b;
    const State later = a.place < b.place ? b : a;
    return math::is_more_extreme(later.value, earlier.value, largest) ? later : earlier;
  }
  __device__ void finish(int64_t result, State best) const {
    values[result] = convert<T>(best.value);
    indices[result] = best.place / inner;
  }

  T* values;
  int64_t* indices;
  int64_t inner;
  bool largest;
};

template <class T, class Op>
struct OverColumns : Op {
  __device__ void accumulate(const Columns& columns, typename Op::State (&states)[octet]) const {
#pragma unroll
    for (auto& state : states) state = this->identity();
    // Sums of reals are the ones that a step waits for. The others stay small in the library.
    constexpr int depth = std::is_same_v<typename Op::State, float> ? octets_in_flight<T, 1> : 1;
    const Operands<T> operands{x + blockIdx.z * columns.total};
    columns.for_each_octet<depth>(operands, [&](int64_t first, auto& values, auto&) {
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        if (first + lane < columns.total)
          states[lane] = this->merge(states[lane], this->of(values[lane], first + lane));
      }
    });
  }

  const T* x;
};

/// A `group` of threads for each result, which reads one element at a time.
template <class T, class Op, int group>
__global__ void reduce_strided_kernel(Op op, const T* x, int64_t outer, int64_t n, int64_t inner) {
  using State = typename Op::State;
  for_each_item<group>(outer * inner, [&](int64_t result) {
    const T* slab = x + result / inner * n * inner;
    const int64_t column = result % inner;
    State state = op.identity();
    for_each_in_row<group>(n, [&](int64_t i) {
      const int64_t place = i * inner + column;
      state = op.merge(state, op.of(slab[place], place));
    });
    state = merge_across<group>(state, [&](State a, State b) { return op.merge(a, b); });
    if (threadIdx.x % group == 0) op.finish(result, state);
  });
}

/// A warp for each row.
template <class T, class Op>
__global__ void reduce_rows_kernel(Op op, const T* x, int64_t rows, int64_t n) {
  using State = typename Op::State;
  for_each_item<warp_threads>(rows, [&](int64_t row) {
    State state = op.identity();
    read_row<warp_threads>(n, x + row * n,
                           [&](int64_t i, Compute<T> value) { state = op.merge(state, op.of(value, i)); });
    state = merge_across<warp_threads>(state, [&](State a, State b) { return op.merge(a, b); });
    if (threadIdx.x % warp_threads == 0) op.finish(row, state);
  });
}

template <class T, class Op>
void reduce(const char* name, const Tensor& x, const Op& op) {
  const int64_t outer = x.size(0);
  const int64_t n = x.size(1);
  const int64_t inner = x.size(2);
  const int64_t results = outer * inner;
  if (results == 0) return;
  // Enough warps, or enough threads, to fill a large card; or too few terms to be worth partial results.
  if (inner == 1 && n > 8 && (outer >= 2048 || n <= 4096)) {
    return launch(name, x.device(), results * warp_threads, reduce_rows_kernel<T, Op>, op, elements<T>(x),
                  outer, n);
  }
  if (results >= 32768 || n <= 32 || (outer > most_counters && inner > warp_threads))
    return launch(name, x.device(), results, reduce_strided_kernel<T, Op, 1>, op, elements<T>(x), outer, n,
                  inner);
  if (n <= 1024 && x.numel() <= 16384) {
    return launch(name, x.device(), results * warp_threads, reduce_strided_kernel<T, Op, warp_threads>, op,
                  elements<T>(x), outer, n, inner);
  }
  reduce_columns(name, x.device(), n * inner, inner, OverColumns<T, Op>{op, elements<T>(x)}, outer);
}

/// A warp picks the best value that ranks after the last one, k times over: quick for the usual small k.
template <class T>
__global__ void topk_kernel(const T* x, int64_t rows, int64_t n, int64_t k, bool largest, int64_t* indices) {
  using State = Candidate<Compute<T>>;
  const auto precedes = [&](State a, State b) {
    return math::ranks_before(a.value, a.place, b.value, b.place, largest);
  };
  const auto better = [&](State a, State b) {
    return b.place < 0 || (a.place >= 0 && precedes(a, b)) ? a : b;
  };
  for_each_item<warp_threads>(rows, [&](int64_t row) {
    State last{0, -1};
    for (int64_t rank = 0; rank < k; ++rank) {
      State best{0, -1};
      for_each_in_row<warp_threads>(n, [&](int64_t i) {
        const State candidate{x[row * n + i], i};
        if (rank == 0 || precedes(last, candidate)) best = better(best, candidate);
      });
      last = merge_across<warp_threads>(best, better);
      if (threadIdx.x % warp_threads == 0) indices[row * k + rank] = last.place;
    }
  });
}

/// Bools are bytes of 0 or 1, so they share uint8's kernels.
template <class Body>
void visit_stored(DType dtype, const Body& body) {
  if (is_floating(dtype)) return visit_real(dtype, body);
  if (dtype == DType::int64) return body.template operator()<int64_t>();
  body.template operator()<uint8_t>();
}

struct CudaReduce final : ReduceKernels {
  void sum(const Tensor& x, double divisor, const Tensor& out) const override {
    visit_stored(x.dtype(), [&]<class T>() {
      reduce<T>("sum", x, Sum<T>{elements<typename Sum<T>::Result>(out), static_cast<float>(divisor)});
    });
  }

  void extreme(const Tensor& x, bool largest, const Tensor& values, const Tensor& indices) const override {
    visit_stored(x.dtype(), [&]<class T>() {
      reduce<T>("extreme", x,
                Extreme<T>{elements<T>(values), elements<int64_t>(indices), x.size(2), largest});
    });
  }

  void topk(const Tensor& x, int64_t k, bool largest, const Tensor& indices) const override {
    visit_stored(x.dtype(), [&]<class T>() {
      launch("topk", x.device(), x.size(0) * warp_threads, topk_kernel<T>, elements<T>(x), x.size(0),
             x.size(1), k, largest, elements<int64_t>(indices));
    });
  }
};

}  // namespace
}  // namespace cuda

const ReduceKernels& ReduceKernels::cuda() { return instance<cuda::CudaReduce>; }

}  // namespace wick
