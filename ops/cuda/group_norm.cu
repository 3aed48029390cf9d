// Group norm on a GPU: two passes over memory in each direction, in which each sample is an array of columns.
#include "wick/ops/cuda/reduce_columns.cuh"
#include "wick/ops/kernels/group_norm.h"

namespace wick {
namespace cuda {
namespace {

/// The operands of a pass, from sample `first` on. The forward direction has no gradient.
template <class T>
struct Samples {
  /// The sample of this block.
  __device__ int64_t index() const { return first + blockIdx.z; }
  __device__ Operands<T> operands(const Columns& columns) const {
    const int64_t start = index() * columns.total;
    return {x + start, grad == nullptr ? nullptr : grad + start};
  }

  const T* x;
  const T* grad;
  int64_t first;
};

template <class T>
struct ChannelSums {
  using State = RowSums<float>;

  __device__ State identity() const { return {0, 0}; }

  __device__ void accumulate(const Columns& columns, State (&states)[octet]) const {
    float centres[octet];
    columns.for_each_channel([&](int lane, int64_t c) {
      centres[lane] = groups.centre_of(samples.index() * groups.channels + c);
      states[lane] = identity();
    });
    const Operands<T> operands = samples.operands(columns);
    columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t first, auto& values, auto& g) {
#pragma unroll
      for (int lane = 0; lane < octet; ++lane) {
        const float deviation = values[lane] - centres[lane];
        const float term = samples.grad == nullptr ? deviation : g[lane];
        if (first + lane < columns.total) states[lane] = states[lane] + State{term, term * deviation};
      }
    });
  }

  __device__ State merge(State a, State b) const { return a + b; }

  __device__ void finish(int64_t channel, State sums) const {
    groups.sums[samples.first * groups.channels + channel] = sums;
  }

  Groups<float> groups;
  Samples<T> samples;
};

template <class T>
__global__ void __launch_bounds__(block_threads, column_blocks)
    map_channels_kernel(Columns columns, Samples<T> samples, const LinearMap<float>* all_maps,
                        bool accumulate, T* result) {
  LinearMap<float> maps[octet];
  columns.for_each_channel(
      [&](int lane, int64_t c) { maps[lane] = all_maps[samples.index() * columns.channels + c]; });
  T* out = result + samples.index() * columns.total;
  const Operands<T> operands = samples.operands(columns);
  columns.for_each_octet<octets_in_flight<T, 2>>(operands, [&](int64_t first, auto& values, auto& g) {
    float results[octet] = {};
    if (accumulate) load(out, first, columns.total, results);
#pragma unroll
    for (int lane = 0; lane < octet; ++lane) results[lane] += maps[lane](g[lane], values[lane]);
    store(out, first, columns.total, results);
  });
}

template <class T>
__global__ void centres_kernel(Groups<float> groups, const T* x) {
  for_each_item(groups.samples * groups.per_sample, [&](int64_t group) { groups.find_centre(x, group); });
}

__global__ void join_forward_kernel(Groups<float> groups, const float* bias) {
  for_each_item(groups.samples * groups.per_sample, [&](int64_t group) { groups.join_forward(group, bias); });
}

__global__ void join_backward_kernel(Groups<float> groups) {
  for_each_item(groups.samples * groups.per_sample, [&](int64_t group) { groups.join_backward(group); });
}

__global__ void parameter_gradients_kernel(Groups<float> groups, Sink weight_grad, Sink bias_grad) {
  for_each_item(groups.channels, [&](int64_t c) {
    const RowSums<float> sums = groups.sums_over_samples(c);
    weight_grad.put(c, sums.products);
    bias_grad.put(c, sums.plain);
  });
}

/// Calls `body(samples, count)` for each part of the batch that one launch can take.
template <class Body>
void for_each_part(const Tensor& x, const Tensor& grad, const Body& body) {
  visit_real(x.dtype(), [&]<class T>() {
    for (int64_t first = 0; first < x.size(0); first += most_counters) {
      body(Samples<T>{elements<T>(x), elements<T>(grad), first},
           std::min<int64_t>(x.size(0) - first, most_counters));
    }
  });
}

void sum_channels(const Groups<float>& groups, const Tensor& x, const Tensor& grad) {
  for_each_part(x, grad, [&]<class T>(const Samples<T>& samples, int64_t count) {
    reduce_columns("group_norm_sums", x.device(), groups.pixels * groups.channels, groups.channels,
                   ChannelSums<T>{groups, samples}, count);
  });
}

void map_channels(const Groups<float>& groups, const Tensor& x, const Tensor& grad, const GradOut& out) {
  const Columns columns(groups.pixels * groups.channels, groups.channels);
  for_each_part(x, grad, [&]<class T>(const Samples<T>& samples, int64_t count) {
    launch_grid("group_norm", x.device(), columns.grid(x.device(), count), map_channels_kernel<T>, columns,
                samples, groups.maps, out.accumulate, elements<T>(out.tensor));
  });
}

struct CudaGroupNorm final : GroupNormKernels {
  void forward(const GroupNormalization& norm, const Tensor& x, const Tensor& bias,
               const Tensor& y) const override {
    const Tensor scratch = Groups<float>::scratch_for(x);
    const Groups<float> groups(norm, x, scratch);
    const int64_t count = groups.samples * groups.per_sample;
    visit_real(x.dtype(), [&]<class T>() {
      launch("group_norm_centres", x.device(), count, centres_kernel<T>, groups, elements<T>(x));
    });
    sum_channels(groups, x, {});
    launch("group_norm_join", x.device(), count, join_forward_kernel, groups, elements<float>(bias));
    map_channels(groups, x, {}, {y});
  }

  void backward(const GroupNormalization& norm, const Tensor& grad, const Tensor& x,
                const NormGradients& out) const override {
    const Tensor scratch = Groups<float>::scratch_for(x);
    const Groups<float> groups(norm, x, scratch);
    sum_channels(groups, x, grad);
    launch("group_norm_join_backward", x.device(), groups.samples * groups.per_sample, join_backward_kernel,
           groups);
    if (out.x.wanted()) map_channels(groups, x, grad, out.x);
    if (!out.weight.wanted() && !out.bias.wanted()) return;
    launch("group_norm_parameter_gradients", x.device(), groups.channels, parameter_gradients_kernel, groups,
           Sink(out.weight), Sink(out.bias));
  }
};

}  // namespace
}  // namespace cuda

const GroupNormKernels& GroupNormKernels::cuda() { return instance<cuda::CudaGroupNorm>; }

}  // namespace wick
