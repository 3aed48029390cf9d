// cuDNN's legacy pooling, in two dimensions.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/cuda_emulator/libraries/cudnn_legacy.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
EMULATOR_WRAPS(cudnnPoolingForward);
EMULATOR_WRAPS(cudnnPoolingBackward);

using namespace emulator;

namespace {

class Pooling {
 public:
  Pooling(cudnnPoolingDescriptor_t descriptor, const View& x, const View& y) : x_(x), y_(y) {
    cudnnNanPropagation_t nans{};
    int rank = 0;
    int size[2];
    int padding[2];
    int stride[2];
    check_cudnn(cudnnGetPoolingNdDescriptor(descriptor, 2, &mode_, &nans, &rank, size, padding, stride));
    if (rank != 2 || x.element != y.element || x.sizes[0] != y.sizes[0] || x.sizes[3] != y.sizes[3]) {
      refuse(CUDNN_STATUS_BAD_PARAM, "x and y must agree in type, images and channels, under a 2-D window");
    }
    for (int d = 0; d < 2; ++d) {
      if (padding[d] >= size[d] || (y.sizes[d + 1] - 1) * stride[d] - padding[d] >= x.sizes[d + 1]) {
        refuse(CUDNN_STATUS_BAD_PARAM, "a window lies wholly outside x");
      }
    }
    window_ = {{size[0], size[1]}, {stride[0], stride[1]}, {padding[0], padding[1]}};
    propagates_nan_ = nans == CUDNN_PROPAGATE_NAN;
  }

  bool takes_maximum() const {
    return mode_ == CUDNN_POOLING_MAX || mode_ == CUDNN_POOLING_MAX_DETERMINISTIC;
  }

  /// Calls `visit(output, input, divisor)` for each element of x that makes up an element of y. Only the
  /// maximum needs the values of x, and the first of equals wins.
  template <class Visit>
  void for_each_term(const Floats& x, const Visit& visit) const {
    const std::vector<int64_t> under = window_.pixels(x_, y_);
    const int64_t channels = x_.sizes[3];
    const int64_t pixels = y_.sizes[1] * y_.sizes[2];
    std::vector<int64_t> inputs;
    for (int64_t output = 0; output < y_.count(); ++output) {
      const int64_t origin =
          output / channels / pixels * x_.sizes[1] * x_.sizes[2] * channels + output % channels;
      inputs.clear();
      for (int64_t tap = 0; tap < window_.taps(); ++tap) {
        const int64_t pixel = under[output / channels % pixels * window_.taps() + tap];
        if (pixel >= 0) inputs.push_back(origin + pixel * channels);
      }
      if (takes_maximum()) {
        inputs = {*std::ranges::max_element(inputs, [&](int64_t a, int64_t b) { return loses(x[a], x[b]); })};
      }
      const bool counts_padding = mode_ == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
      const auto divisor = static_cast<float>(counts_padding ? window_.taps() : std::ssize(inputs));
      for (const int64_t input : inputs) visit(output, input, divisor);
    }
  }

 private:
  /// cuDNN does not say which of two NaNs wins. This assumes the later, as in PyTorch.
  bool loses(float a, float b) const {
    if (!std::isnan(a) && !std::isnan(b)) return a < b;
    return std::isnan(b) == propagates_nan_;
  }

  View x_;
  View y_;
  Window window_;
  cudnnPoolingMode_t mode_{};
  bool propagates_nan_ = false;
};

}  // namespace

cudnnStatus_t __wrap_cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor,
                                         const void* alpha, Tensor x_descriptor, const void* x_data,
                                         const void* beta, Tensor y_descriptor, void* y_data) {
  return legacy_call("cudnnPoolingForward", handle, [&](LibraryCall& call) {
    const View x = view_of(x_descriptor, x_data);
    const View y = view_of(y_descriptor, y_data);
    call.reads("x", x);
    call.writes("y", y);
    call.submit(x.count(), [=, pooling = Pooling(descriptor, x, y), blend = blend_of(alpha, beta)] {
      const Floats inputs = gather(x);
      Floats outputs(y.count());
      pooling.for_each_term(inputs, [&](int64_t output, int64_t input, float divisor) {
        outputs[output] += inputs[input] / divisor;
      });
      // The search for a maximum starts from the lowest finite number.
      for (float& value : outputs) {
        if (pooling.takes_maximum() && value < -FLT_MAX) value = -FLT_MAX;
      }
      scatter(outputs, y, blend);
    });
  });
}

cudnnStatus_t __wrap_cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor,
                                          const void* alpha, Tensor y_descriptor, const void* y_data,
                                          Tensor dy_descriptor, const void* dy_data, Tensor x_descriptor,
                                          const void* x_data, const void* beta, Tensor dx_descriptor,
                                          void* dx_data) {
  return legacy_call("cudnnPoolingBackward", handle, [&](LibraryCall& call) {
    const View dy = view_of(dy_descriptor, dy_data);
    const View dx = view_of(dx_descriptor, dx_data);
    const Pooling pooling(descriptor, dx, dy);
    call.reads("dy", dy);
    call.writes("dx", dx);
    if (pooling.takes_maximum()) {
      check_same_layout(view_of(x_descriptor, x_data), dx, "x and dx");
      check_same_layout(view_of(y_descriptor, y_data), dy, "y and dy");
      call.reads("x", dx.at(x_data));
      call.reads("y", dy.at(y_data));
    }
    call.submit(dx.count(), [=, blend = blend_of(alpha, beta)] {
      const Floats x = pooling.takes_maximum() ? gather(dx.at(x_data)) : Floats();
      const Floats y = pooling.takes_maximum() ? gather(dy.at(y_data)) : Floats();
      const Floats outputs = gather(dy);
      Floats inputs(dx.count());
      pooling.for_each_term(x, [&](int64_t output, int64_t input, float divisor) {
        // The library may find a maximum by its value in y, so a y that was changed loses the gradient.
        if (x.empty() || x[input] == y[output] || std::isnan(x[input]))
          inputs[input] += outputs[output] / divisor;
      });
      scatter(inputs, dx, blend);
    });
  });
}
// NOLINTEND(bugprone-reserved-identifier)
