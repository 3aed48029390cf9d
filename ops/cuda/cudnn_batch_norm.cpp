// Batch norm on cuDNN: the second path. The addition and the ReLU take a pass of their own.
#include "wick/ops/cuda/cudnn_legacy.h"
#include "wick/ops/kernels/batch_norm.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace cuda {
namespace {

constexpr std::string_view op = "batch_norm";
/// The persistent mode can overflow on ordinary inputs.
constexpr cudnnBatchNormMode_t mode = CUDNN_BATCHNORM_SPATIAL;
/// Inference fails beyond this, and PyTorch stops here too.
constexpr int64_t most_images = 65535;

struct Layouts {
  explicit Layouts(const Tensor& x)
      : images(layout_of(x)), channels(layout_of({1, x.size(1), 1, 1}, CUDNN_TENSOR_NCHW)) {}

  TensorLayout images;
  TensorLayout channels;
};

/// cuDNN writes all three gradients, and either adds to both parameters' or overwrites both.
void differentiate(const Tensor& grad, const Tensor& x, const Normalization& norm,
                   const BatchNormGradients& out) {
  const bool adds = out.weight.accumulate || out.bias.accumulate;
  const auto target = [&](const GradOut& parameter) {
    Tensor tensor = parameter.wanted() ? parameter.tensor : empty_like(norm.mean);
    if (adds && !parameter.accumulate) CopyKernels::cuda().fill(tensor, 0);
    return tensor;
  };
  const Tensor weight_grad = target(out.weight);
  const Tensor bias_grad = target(out.bias);
  const Tensor x_grad = out.x.wanted() ? out.x.tensor : empty_like(x);

  const Cudnn library("cudnn_batch_norm_backward", x.device());
  const auto [images, channels] = Layouts(x);
  check(cudnnBatchNormalizationBackward(
            library.handle(), mode, &one, &zero, &one, adds ? &one : &zero, images.get(), borrow_address(x),
            images.get(), borrow_address(grad), images.get(), borrow_address(x_grad), channels.get(),
            borrow_address(norm.weight), borrow_address(weight_grad), borrow_address(bias_grad), norm.eps,
            borrow_address(norm.mean), borrow_address(norm.var)),
        op);
}

struct CudnnBatchNorm final : BatchNormKernels {
  /// Leaves 1 / sqrt(var + eps) in `norm.var`.
  void forward_training(const Tensor& x, const Normalization& norm, const RunningStatistics& running,
                        const Epilogue& epilogue, const Tensor& y) const override {
    const Cudnn library("cudnn_batch_norm", x.device());
    const auto [images, channels] = Layouts(x);
    check(cudnnBatchNormalizationForwardTraining(
              library.handle(), mode, &one, &zero, images.get(), borrow_address(x), images.get(),
              borrow_address(y), channels.get(), borrow_address(norm.weight), borrow_address(epilogue.bias),
              running.momentum, elements<void>(running.mean), elements<void>(running.var), norm.eps,
              borrow_address(norm.mean), borrow_address(norm.var)),
          op);
    if (running.batches.defined()) CopyKernels::cuda().add(running.batches, 1, 1);
    EpilogueKernels::cuda().forward(y, epilogue, y);
  }

  void normalize(const Tensor& x, const Normalization& norm, const Epilogue& epilogue,
                 const Tensor& y) const override {
    const Cudnn library("cudnn_batch_norm", x.device());
    const auto [images, channels] = Layouts(x);
    check(cudnnBatchNormalizationForwardInference(
              library.handle(), mode, &one, &zero, images.get(), borrow_address(x), images.get(),
              borrow_address(y), channels.get(), borrow_address(norm.weight), borrow_address(epilogue.bias),
              borrow_address(norm.mean), borrow_address(norm.var), norm.eps),
          op);
    EpilogueKernels::cuda().forward(y, epilogue, y);
  }

  void backward(bool training, const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                const Normalization& norm, const BatchNormGradients& out) const override {
    // cuDNN has no backward pass for running statistics.
    if (!training) return BatchNormKernels::backward(training, grad, epilogue, x, norm, out);
    Tensor masked = grad;
    if (epilogue.saved.defined()) {
      masked = out.residual.defined() ? out.residual : empty_like(grad);
      EpilogueKernels::cuda().backward(grad, epilogue, masked);
    }
    if (out.need_sums(training)) differentiate(masked, x, norm, out);
  }

  bool works_in_place() const override { return false; }

  // Nor does it offer the halves of a pass.
  void statistics(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const RunningStatistics& running) const override {
    cuda().statistics(x, mean, var, running);
  }

  void join_statistics(const Tensor& parts, const Normalization& norm, const RunningStatistics& running,
                       const Tensor& share) const override {
    cuda().join_statistics(parts, norm, running, share);
  }

  void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& x, const Normalization& norm,
                     const Tensor& means, const GradOut& weight_grad,
                     const GradOut& bias_grad) const override {
    cuda().gradient_sums(grad, epilogue, x, norm, means, weight_grad, bias_grad);
  }

  void input_gradient(const Tensor& grad, const Epilogue& epilogue, const Tensor& x,
                      const Normalization& norm, const Tensor& means, const GradOut& x_grad,
                      const Tensor& residual_grad) const override {
    cuda().input_gradient(grad, epilogue, x, norm, means, x_grad, residual_grad);
  }
};

}  // namespace
}  // namespace cuda

const BatchNormKernels* BatchNormKernels::cudnn(const Tensor& x, const Normalization& norm,
                                                const Epilogue& epilogue) {
  const bool can = norm.weight.defined() && epilogue.bias.defined() && !is_formula(epilogue.saves()) &&
                   is_dense(x) && cuda::legacy_calls_take(x) && x.size(0) <= cuda::most_images;
  return can ? &instance<cuda::CudnnBatchNorm> : nullptr;
}

}  // namespace wick
