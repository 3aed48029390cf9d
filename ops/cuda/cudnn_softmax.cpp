// Softmax on cuDNN: the second path.
#include "wick/ops/cuda/cudnn_legacy.h"
#include "wick/ops/kernels/softmax.h"

namespace wick {
namespace cuda {
namespace {

cudnnSoftmaxAlgorithm_t algorithm(bool log) { return log ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE; }

TensorLayout rows_of(const Tensor& tensor, int64_t length) {
  return layout_of({tensor.numel() / length, length, 1, 1}, CUDNN_TENSOR_NCHW);
}

struct CudnnSoftmax final : SoftmaxKernels {
  void forward(bool log, int64_t length, const Tensor& x, const Tensor& y) const override {
    const Cudnn library("cudnn_softmax", x.device());
    const TensorLayout rows = rows_of(x, length);
    check(cudnnSoftmaxForward(library.handle(), algorithm(log), CUDNN_SOFTMAX_MODE_INSTANCE, &one, rows.get(),
                              borrow_address(x), &zero, rows.get(), borrow_address(y)),
          "softmax");
  }

  void backward(bool log, int64_t length, const Tensor& grad, const Tensor& y,
                const Tensor& out) const override {
    const Cudnn library("cudnn_softmax_backward", y.device());
    const TensorLayout rows = rows_of(y, length);
    check(cudnnSoftmaxBackward(library.handle(), algorithm(log), CUDNN_SOFTMAX_MODE_INSTANCE, &one,
                               rows.get(), borrow_address(y), rows.get(), borrow_address(grad), &zero,
                               rows.get(), borrow_address(out)),
          "softmax");
  }
};

}  // namespace
}  // namespace cuda

const SoftmaxKernels* SoftmaxKernels::cudnn(const Tensor& x) {
  return cuda::legacy_calls_take(x) ? &instance<cuda::CudnnSoftmax> : nullptr;
}

}  // namespace wick
