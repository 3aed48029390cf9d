// Cross-entropy and the negative log-likelihood on a GPU. A row with a label out of range is reported, and
// counts as ignored meanwhile.
#include "wick/ops/cuda/bad_index.cuh"
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/kernels/class_loss.h"
#include "wick/tensor/layout.h"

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

/// The most rows that one block sums. More, as with a label for each pixel, are summed in parts of this many.
constexpr int64_t part_rows = 4096;

struct Sums {
  float loss;
  float weight;
};

/// A whole block calls it, and the order of the sums is fixed.
__device__ __forceinline__ Sums sum_losses(const Rows& rows, const float* losses, int64_t first,
                                           int64_t count) {
  return {sum_row<block_threads>(count, [&](int64_t i) { return losses[first + i]; }),
          sum_row<block_threads>(count, [&](int64_t i) {
            const int64_t label = rows.labels[first + i];
            return rows.counts(label) ? rows.weight(label) : 0;
          })};
}

__device__ __forceinline__ void finish_loss(const Rows& rows, Sums sums, float* reduced) {
  if (threadIdx.x != 0) return;
  *rows.divisor = rows.loss.reduction == Reduction::mean ? sums.weight : 1;
  *reduced = sums.loss / *rows.divisor;
}

template <class T, int group>
__global__ void row_loss_kernel(Rows rows, const T* scores, float* losses, BadIndexNote* note) {
  find_row_losses<T, group>(rows, scores, losses, note);
}

__global__ void reduce_loss_kernel(Rows rows, const float* losses, float* reduced) {
  finish_loss(rows, sum_losses(rows, losses, 0, rows.count), reduced);
}

/// `parts` gets the two sums of each part.
__global__ void sum_parts_kernel(Rows rows, const float* losses, float* parts) {
  for_each_item<block_threads>(ceil_div(rows.count, part_rows), [&](int64_t part) {
    const int64_t left = rows.count - part * part_rows;
    const Sums sums = sum_losses(rows, losses, part * part_rows, left < part_rows ? left : part_rows);
    if (threadIdx.x != 0) return;
    parts[2 * part] = sums.loss;
    parts[2 * part + 1] = sums.weight;
  });
}

__global__ void reduce_parts_kernel(Rows rows, const float* parts, float* reduced) {
  const int64_t count = ceil_div(rows.count, part_rows);
  const Sums sums{sum_row<block_threads>(count, [&](int64_t part) { return parts[2 * part]; }),
                  sum_row<block_threads>(count, [&](int64_t part) { return parts[2 * part + 1]; })};
  finish_loss(rows, sums, reduced);
}

/// Both in one block, with a thread for each row. Each thread sums the losses that it has found itself.
template <class T>
__global__ void small_loss_kernel(Rows rows, const T* scores, float* losses, BadIndexNote* note,
                                  float* reduced) {
  find_row_losses<T, 1>(rows, scores, losses, note);
  finish_loss(rows, sum_losses(rows, losses, 0, rows.count), reduced);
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

/// As visit_rows(), but pixels, which are many and have few classes, get a thread each and not a warp.
template <class Body>
void visit_groups(DType dtype, const Rows& rows, const Body& body) {
  if (rows.count <= part_rows || rows.classes > 32) return visit_rows(dtype, rows.classes, body);
  visit_real(dtype, [&]<class T>() { body.template operator()<T, 1>(); });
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
    visit_groups(tensors.scores.dtype(), rows, [&]<class T, int group>() {
      launch("class_loss", device, rows.count * group, row_loss_kernel<T, group>, rows,
             elements<T>(tensors.scores), elements<float>(row_losses), bad_index_note(device));
    });
    if (loss.reduction == Reduction::none) return;
    if (rows.count <= part_rows) {
      return launch("class_loss", device, block_threads, reduce_loss_kernel, rows,
                    elements<float>(row_losses), elements<float>(reduced));
    }
    const Tensor parts = allocate({ceil_div(rows.count, part_rows), 2}, DType::float32, device);
    launch("class_loss", device, parts.size(0) * block_threads, sum_parts_kernel, rows,
           elements<float>(row_losses), elements<float>(parts));
    launch("class_loss", device, block_threads, reduce_parts_kernel, rows, elements<float>(parts),
           elements<float>(reduced));
  }

  void backward(const ClassLoss& loss, const ClassLossTensors& tensors, const Tensor& grad,
                const Tensor& out) const override {
    const Rows rows(loss, tensors);
    visit_groups(out.dtype(), rows, [&]<class T, int group>() {
      launch("class_loss_backward", out.device(), rows.count * group, row_gradient_kernel<T, group>, rows,
             elements<T>(tensors.scores), elements<float>(grad), elements<T>(out));
    });
  }
};

}  // namespace
}  // namespace cuda

const ClassLossKernels& ClassLossKernels::cuda() { return instance<cuda::CudaClassLoss>; }

}  // namespace wick
