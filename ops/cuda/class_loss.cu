// Cross-entropy and the negative log-likelihood on a GPU. A row with a label out of range is reported, and
// counts as ignored meanwhile.
#include "wick/ops/cuda/bad_index.cuh"
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/kernels/class_loss.h"

namespace wick {
namespace cuda {
namespace {

/// The loss and its tensors as kernels take them.
struct Rows {
  Rows(const ClassLoss& loss, const ClassLossTensors& tensors)
      : loss(loss),
        count(tensors.scores.size(0)),
        classes(tensors.scores.size(1)),
        labels(elements<int64_t>(tensors.labels)),
        weights(elements<float>(tensors.weight)),
        normalizers(elements<float>(tensors.normalizers)),
        divisor(elements<float>(tensors.divisor)),
        label_share(static_cast<float>(1 - loss.smoothing)),
        class_share(static_cast<float>(loss.smoothing / static_cast<double>(classes))) {}

  __device__ bool counts(int64_t label) const {
    return label != loss.ignore_index && label >= 0 && label < classes;
  }
  __device__ float weight(int64_t c) const { return weights == nullptr ? 1 : weights[c]; }

  ClassLoss loss;
  int64_t count;
  int64_t classes;
  const int64_t* labels;
  const float* weights;
  float* normalizers;
  float* divisor;
  float label_share;
  float class_share;
};

template <class T, int group>
__device__ __forceinline__ void find_row_losses(const Rows& rows, const T* scores, float* losses,
                                                BadIndexNote* note) {
  for_each_item<group>(rows.count, [&](int64_t row) {
    const T* x = scores + row * rows.classes;
    float maximum = 0;
    float log_sum = 0;
    if (rows.loss.from_logits) {
      const RowNormalizer<group> normalizer(x, rows.classes);
      maximum = normalizer.maximum;
      log_sum = logf(normalizer.sum);
    }
    const auto term = [&](int64_t c) { return rows.weight(c) * (log_sum - (x[c] - maximum)); };
    const float everywhere = rows.class_share == 0 ? 0 : sum_row<group>(rows.classes, term);
    if (threadIdx.x % group != 0) return;
    rows.normalizers[2 * row] = maximum;
    rows.normalizers[2 * row + 1] = log_sum;
    const int64_t label = rows.labels[row];
    const bool counts =
        label != rows.loss.ignore_index && check_range(note, rows.loss.bad_label(label, rows.classes));
    losses[row] = counts ? rows.label_share * term(label) + rows.class_share * everywhere : 0;
  });
}

/// One block, so that the order of the sums is fixed.
__device__ __forceinline__ void reduce_losses(const Rows& rows, const float* losses, float* reduced) {
  const float total = sum_row<block_threads>(rows.count, [&](int64_t row) { return losses[row]; });
  const float weight = sum_row<block_threads>(rows.count, [&](int64_t row) {
    return rows.counts(rows.labels[row]) ? rows.weight(rows.labels[row]) : 0;
  });
  if (threadIdx.x != 0) return;
  *rows.divisor = rows.loss.reduction == Reduction::mean ? weight : 1;
  *reduced = total / *rows.divisor;
}

template <class T, int group>
__global__ void row_loss_kernel(Rows rows, const T* scores, float* losses, BadIndexNote* note) {
  find_row_losses<T, group>(rows, scores, losses, note);
}

__global__ void reduce_loss_kernel(Rows rows, const float* losses, float* reduced) {
  reduce_losses(rows, losses, reduced);
}

/// Both in one block, with a thread for each row. Each thread sums the losses that it has found itself.
template <class T>
__global__ void small_loss_kernel(Rows rows, const T* scores, float* losses, BadIndexNote* note,
                                  float* reduced) {
  find_row_losses<T, 1>(rows, scores, losses, note);
  reduce_losses(rows, losses, reduced);
}

template <class T, int group>
__global__ void row_gradient_kernel(Rows rows, const T* scores, const float* grad, T* out) {
  const float all_weights =
      rows.class_share == 0 ? 0 : sum_row<group>(rows.classes, [&](int64_t c) { return rows.weight(c); });
  for_each_item<group>(rows.count, [&](int64_t row) {
    const int64_t label = rows.labels[row];
    const bool counts = rows.counts(label);
    const float scale = !counts                                  ? 0
                        : rows.loss.reduction == Reduction::none ? grad[row]
                                                                 : *grad / *rows.divisor;
    const float at_label = counts ? scale * rows.label_share * rows.weight(label) : 0;
    const float everywhere = scale * rows.class_share;
    const float mass = at_label + everywhere * all_weights;
    const float maximum = rows.normalizers[2 * row];
    const float log_sum = rows.normalizers[2 * row + 1];
    const int64_t first = row * rows.classes;
    sweep_row<group>(rows.classes, scores + first, nullptr, out + first, [&](int64_t c, float score, float) {
      const float through_softmax =
          rows.loss.from_logits ? expf(score - maximum - log_sum) * mass - everywhere * rows.weight(c) : 0;
      return c == label ? through_softmax - at_label : through_softmax;
    });
  });
}

struct CudaClassLoss final : ClassLossKernels {
  void forward(const ClassLoss& loss, const ClassLossTensors& tensors, const Tensor& row_losses,
               const Tensor& reduced) const override {
    const Rows rows(loss, tensors);
    const Device device = reduced.device();
    // So few scores are not worth a second launch.
    if (loss.reduction != Reduction::none && rows.classes <= 16 && rows.count <= 2 * block_threads) {
      return visit_real(tensors.scores.dtype(), [&]<class T>() {
        launch("class_loss", device, block_threads, small_loss_kernel<T>, rows, elements<T>(tensors.scores),
               elements<float>(row_losses), bad_index_note(device), elements<float>(reduced));
      });
    }
    visit_rows(tensors.scores.dtype(), rows.classes, [&]<class T, int group>() {
      launch("class_loss", device, rows.count * group, row_loss_kernel<T, group>, rows,
             elements<T>(tensors.scores), elements<float>(row_losses), bad_index_note(device));
    });
    if (loss.reduction == Reduction::none) return;
    launch("class_loss", device, block_threads, reduce_loss_kernel, rows, elements<float>(row_losses),
           elements<float>(reduced));
  }

  void backward(const ClassLoss& loss, const ClassLossTensors& tensors, const Tensor& grad,
                const Tensor& out) const override {
    const Rows rows(loss, tensors);
    visit_rows(out.dtype(), rows.classes, [&]<class T, int group>() {
      launch("class_loss_backward", out.device(), rows.count * group, row_gradient_kernel<T, group>, rows,
             elements<T>(tensors.scores), elements<float>(grad), elements<T>(out));
    });
  }
};

}  // namespace
}  // namespace cuda

const ClassLossKernels& ClassLossKernels::cuda() { return instance<cuda::CudaClassLoss>; }

}  // namespace wick
