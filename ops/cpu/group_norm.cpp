// Group norm on the CPU, a sample at a time, so that the second pass often finds it in the cache.
#include "wick/ops/kernels/group_norm.h"

#include "wick/ops/cpu/channels.h"
#include "wick/ops/cpu/mask.h"

namespace wick {
namespace {

/// One sample's two passes over memory. Without a gradient they are those of the forward direction.
template <class T, class C = Compute<T>>
class Sample {
 public:
  Sample(const Groups<C>& groups, int64_t index, const T* x, const T* grad)
      : groups_(groups),
        total_(groups.pixels * groups.channels),
        start_(index * total_),
        first_channel_(index * groups.channels),
        x_(x + start_),
        grad_(grad == nullptr ? nullptr : grad + start_),
        centres_(cpu::tile_channels<C>(groups.channels,
                                       [&](int64_t c) { return groups.centre_of(first_channel_ + c); })) {}

  void sum_channels() const {
    const int64_t channels = groups_.channels;
    const auto add = [channels, x = x_, grad = grad_, centres = centres_.data()](int64_t begin, int64_t count,
                                                                                 std::array<C*, 2> sums) {
      const C* centre = centres + begin % channels;
      const auto add_terms = [=](const auto& term) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) {
          const C deviation = x[begin + i] - centre[i];
          const C value = term(begin + i, deviation);
          sums[0][i] += value;
          sums[1][i] += value * deviation;
        }
      };
      if (grad == nullptr) return add_terms([](int64_t, C deviation) { return deviation; });
      add_terms([=](int64_t i, C) -> C { return grad[i]; });
    };
    const std::vector<double> sums = cpu::sum_channels<C, double, 2>(total_, channels, add);
    for (int64_t c = 0; c < channels; ++c)
      groups_.sums[first_channel_ + c] = {static_cast<C>(sums[c]), static_cast<C>(sums[channels + c])};
  }

  /// `result` is that of the whole batch.
  void map_channels(T* result, bool accumulate) const {
    const cpu::Aligned<C> by_gradient = tiled(&LinearMap<C>::by_gradient);
    const cpu::Aligned<C> by_deviation = tiled(&LinearMap<C>::by_deviation);
    const cpu::Aligned<C> constants = tiled(&LinearMap<C>::constant);
    const auto block = [accumulate, channels = groups_.channels, x = x_, grad = grad_, out = result + start_,
                        centre = centres_.data(), gain = by_gradient.data(), slope = by_deviation.data(),
                        constant = constants.data()](int64_t begin, int64_t count) {
      const int64_t c = begin % channels;
      const auto write = [=](const auto& added) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i)
          out[begin + i] =
              convert<T>(added((x[begin + i] - centre[c + i]) * slope[c + i] + constant[c + i], i));
      };
      if (grad == nullptr) return write([](C value, int64_t) { return value; });
      if (!accumulate)
        return write([=](C value, int64_t i) { return value + grad[begin + i] * gain[c + i]; });
      write([=](C value, int64_t i) { return value + grad[begin + i] * gain[c + i] + out[begin + i]; });
    };
    cpu::for_each_mask_block(total_, block);
  }

 private:
  cpu::Aligned<C> tiled(C LinearMap<C>::* field) const {
    return cpu::tile_channels<C>(groups_.channels,
                                 [&](int64_t c) { return groups_.maps[first_channel_ + c].*field; });
  }

  const Groups<C>& groups_;
  int64_t total_;
  int64_t start_;
  int64_t first_channel_;
  const T* x_;
  const T* grad_;
  cpu::Aligned<C> centres_;
};

/// Calls `body(sample)` for each. The threads take whole samples if there are enough, and else share each.
template <class Body>
void for_each_sample(const Tensor& x, const Body& body) {
  const auto range = [&](int64_t first, int64_t last) {
    for (int64_t sample = first; sample < last; ++sample) body(sample);
  };
  const int64_t samples = x.size(0);
  if (samples < get_num_threads()) return range(0, samples);
  cpu::parallel_for(samples, 2 * x.numel() / samples, range);
}

template <class C>
void put(const GradOut& out, int64_t c, C value) {
  if (C* target = elements<C>(out.tensor)) target[c] = out.accumulate ? target[c] + value : value;
}

struct CpuGroupNorm final : GroupNormKernels {
  void forward(const GroupNormalization& norm, const Tensor& x, const Tensor& bias,
               const Tensor& y) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      using C = Compute<T>;
      const Tensor scratch = Groups<C>::scratch_for(x);
      const Groups<C> groups(norm, x, scratch);
      for_each_sample(x,
                      [&, in = elements<T>(x), shifts = elements<C>(bias), out = elements<T>(y)](int64_t n) {
                        for (int64_t i = 0; i < groups.per_sample; ++i)
                          groups.find_centre(in, n * groups.per_sample + i);
                        const Sample<T> sample(groups, n, in, nullptr);
                        sample.sum_channels();
                        for (int64_t i = 0; i < groups.per_sample; ++i)
                          groups.join_forward(n * groups.per_sample + i, shifts);
                        sample.map_channels(out, false);
                      });
    });
  }

  void backward(const GroupNormalization& norm, const Tensor& grad, const Tensor& x,
                const NormGradients& out) const override {
    visit_floating(x.dtype(), [&]<class T>() {
      using C = Compute<T>;
      const Tensor scratch = Groups<C>::scratch_for(x);
      const Groups<C> groups(norm, x, scratch);
      for_each_sample(
          x, [&, in = elements<T>(x), g = elements<T>(grad), x_grad = elements<T>(out.x.tensor)](int64_t n) {
            const Sample<T> sample(groups, n, in, g);
            sample.sum_channels();
            for (int64_t i = 0; i < groups.per_sample; ++i) groups.join_backward(n * groups.per_sample + i);
            if (x_grad != nullptr) sample.map_channels(x_grad, out.x.accumulate);
          });
      for (int64_t c = 0; c < groups.channels; ++c) {
        const RowSums<C> sums = groups.sums_over_samples(c);
        put(out.weight, c, sums.products);
        put(out.bias, c, sums.plain);
      }
    });
  }
};

}  // namespace

const GroupNormKernels& GroupNormKernels::cpu() { return instance<CpuGroupNorm>; }

}  // namespace wick
