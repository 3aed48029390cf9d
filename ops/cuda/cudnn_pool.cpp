// Max and average pooling on cuDNN: the second path.
#include "wick/ops/cuda/cudnn_legacy.h"
#include "wick/ops/kernels/max_pool.h"
#include "wick/ops/kernels/resample.h"

namespace wick {
namespace cuda {
namespace {

using Kind = ResampleAxis::Kind;

/// cuDNN has no dilation, nor the last, partial window that ceil_mode may add.
bool is_plain(const Window& window) {
  const int64_t padded = window.in + 2 * window.padding;
  return window.dilation == 1 && (window.out - 1) * window.stride + window.kernel <= padded &&
         padded <= INT32_MAX && window.stride <= INT32_MAX;
}

bool can_pool(const Tensor& x, const Window& rows, const Window& columns) {
  // Padding can make the result the larger of the two.
  return legacy_calls_take(x) && is_plain(rows) && is_plain(columns) &&
         rows.out * columns.out <= INT32_MAX / (x.size(0) * x.size(1));
}

class Pooling {
 public:
  Pooling(const char* op, cudnnPoolingMode_t mode, const Window& rows, const Window& columns) : op_(op) {
    cudnnPoolingDescriptor_t raw = nullptr;
    check(cudnnCreatePoolingDescriptor(&raw), op);
    descriptor_.reset(raw);
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    check(cudnnSetPooling2dDescriptor(raw, mode, CUDNN_PROPAGATE_NAN, narrow(rows.kernel),
                                      narrow(columns.kernel), narrow(rows.padding), narrow(columns.padding),
                                      narrow(rows.stride), narrow(columns.stride)),
          op);
  }

  void forward(const Tensor& x, const Tensor& y) const {
    const Cudnn library("cudnn_pooling", x.device());
    check(cudnnPoolingForward(library.handle(), descriptor_.get(), &one, layout_of(x).get(),
                              borrow_address(x), &zero, layout_of(y).get(), borrow_address(y)),
          op_);
  }

  void backward(const Tensor& x, const Tensor& y, const Tensor& grad, const Tensor& out) const {
    const Cudnn library("cudnn_pooling_backward", x.device());
    const TensorLayout input = layout_of(x);
    const TensorLayout result = layout_of(y);
    check(cudnnPoolingBackward(library.handle(), descriptor_.get(), &one, result.get(), borrow_address(y),
                               result.get(), borrow_address(grad), input.get(), borrow_address(x), &zero,
                               input.get(), borrow_address(out)),
          op_);
  }

 private:
  const char* op_;
  std::unique_ptr<cudnnPoolingStruct, DestroyLegacy> descriptor_;
};

Pooling maximum(const PoolShape& shape) {
  return {"max_pool2d", settings().deterministic ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX,
          shape.rows, shape.columns};
}

Pooling average(const ResampleAxis& rows, const ResampleAxis& columns) {
  return {"avg_pool2d",
          rows.kind == Kind::average ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                     : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
          rows.window, columns.window};
}

struct CudnnMaxPool final : MaxPoolKernels {
  bool keeps_choices() const override { return false; }

  void forward(const PoolShape& shape, bool /*relu*/, const Tensor& x, const Tensor& y,
               const Tensor& /*choices*/) const override {
    maximum(shape).forward(x, y);
  }

  void backward(const PoolShape& shape, const Tensor& grad, const PoolTrace& trace,
                const Tensor& out) const override {
    maximum(shape).backward(trace.x, trace.y, grad, out);
  }
};

struct CudnnAveragePool final : ResampleKernels {
  void forward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& x,
               const Tensor& y) const override {
    average(rows, columns).forward(x, y);
  }

  void backward(const ResampleAxis& rows, const ResampleAxis& columns, const Tensor& grad,
                const Tensor& out) const override {
    // An average's gradient reads neither x nor y, so any memory of their sizes stands in for them.
    average(rows, columns).backward(out, grad, grad, out);
  }
};

}  // namespace
}  // namespace cuda

const MaxPoolKernels* MaxPoolKernels::cudnn(const Tensor& x, const PoolShape& shape) {
  return cuda::can_pool(x, shape.rows, shape.columns) ? &instance<cuda::CudnnMaxPool> : nullptr;
}

const ResampleKernels* ResampleKernels::cudnn(const Tensor& x, const ResampleAxis& rows,
                                              const ResampleAxis& columns) {
  const bool is_average = rows.kind == cuda::Kind::average || rows.kind == cuda::Kind::average_with_padding;
  return is_average && cuda::can_pool(x, rows.window, columns.window) ? &instance<cuda::CudnnAveragePool>
                                                                      : nullptr;
}

}  // namespace wick
