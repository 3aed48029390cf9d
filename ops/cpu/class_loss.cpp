// Cross-entropy and the negative log-likelihood on the CPU.
#include "wick/ops/kernels/class_loss.h"

#include <array>
#include <numeric>

#include "wick/ops/cpu/softmax_row.h"

namespace wick {
namespace {

template <class T>
class Rows {
 public:
  using C = Compute<T>;

  Rows(const ClassLoss& loss, const ClassLossTensors& tensors)
      : loss_(loss),
        count_(tensors.scores.size(0)),
        classes_(tensors.scores.size(1)),
        scores_(elements<T>(tensors.scores)),
        labels_(elements<int64_t>(tensors.labels)),
        normalizers_(elements<C>(tensors.normalizers)),
        divisor_(elements<C>(tensors.divisor)),
        weights_(tensors.weight.defined() ? tensors.weight.to_vector<C>() : std::vector<C>(classes_, 1)),
        label_share_(static_cast<C>(1 - loss.smoothing)),
        class_share_(static_cast<C>(loss.smoothing / static_cast<double>(classes_))) {}

  void forward(C* row_losses, C* reduced) const {
    double total_weight = 0;
    for (int64_t row = 0; row < count_; ++row) {
      if (is_ignored(row)) continue;
      if (labels_[row] < 0 || labels_[row] >= classes_) loss_.bad_label(labels_[row], classes_).raise();
      total_weight += weights_[labels_[row]];
    }
    if (goes_by_tiles()) {
      for_each_tile([=, this](int64_t first, int64_t rows) {
        normalize_tile(first, rows);
        for (int64_t row = first; row < first + rows; ++row) row_losses[row] = row_loss(row);
      });
    } else {
      cpu::for_each_row(count_, classes_, [=, this](int64_t row) {
        normalize_row(row);
        row_losses[row] = row_loss(row);
      });
    }
    const double divisor = loss_.reduction == Reduction::mean ? total_weight : 1;
    *divisor_ = static_cast<C>(divisor);
    if (loss_.reduction != Reduction::none)
      *reduced = static_cast<C>(std::accumulate(row_losses, row_losses + count_, 0.0) / divisor);
  }

  void backward(const C* grad, T* out) const {
    const auto all_weights = static_cast<C>(std::accumulate(weights_.begin(), weights_.end(), 0.0));
    if (goes_by_tiles()) {
      for_each_tile(
          [=, this](int64_t first, int64_t rows) { tile_gradient(first, rows, grad, all_weights, out); });
    } else {
      cpu::for_each_row(count_, classes_, [=, this](int64_t row) {
        row_gradient(row, scale_of(row, grad), all_weights, out + row * classes_);
      });
    }
  }

 private:
  // Pixels have too few classes to fill a vector, so theirs run across the rows of a tile.
  static constexpr int64_t tile_rows = 64;
  static constexpr int64_t most_tiled_classes = 32;
  using Column = std::array<C, tile_rows>;

  bool goes_by_tiles() const { return loss_.from_logits && classes_ <= most_tiled_classes && count_ > 4096; }

  template <class Body>
  void for_each_tile(const Body& body) const {
    cpu::for_each_row(ceil_div(count_, tile_rows), tile_rows * classes_, [=, this](int64_t tile) {
      body(tile * tile_rows, std::min(tile_rows, count_ - tile * tile_rows));
    });
  }

  void normalize_tile(int64_t first, int64_t rows) const {
    std::array<Column, most_tiled_classes> tile;
    Column maximum;
    maximum.fill(-std::numeric_limits<C>::infinity());
    for (int64_t c = 0; c < classes_; ++c) {
      for (int64_t r = 0; r < rows; ++r) tile[c][r] = scores_[(first + r) * classes_ + c];
#pragma omp simd
      for (int64_t r = 0; r < rows; ++r) maximum[r] = tile[c][r] > maximum[r] ? tile[c][r] : maximum[r];
    }
    Column sum{};
    for (int64_t c = 0; c < classes_; ++c) {
#pragma omp simd
      for (int64_t r = 0; r < rows; ++r) sum[r] += cpu::decay(tile[c][r] - maximum[r]);
    }
    C* normalizers = normalizers_ + 2 * first;
#pragma omp simd
    for (int64_t r = 0; r < rows; ++r) {
      normalizers[2 * r] = maximum[r];
      normalizers[2 * r + 1] = std::log(sum[r]);
    }
  }

  /// The sums of row_gradient(), for the rows from `first` on.
  void tile_gradient(int64_t first, int64_t rows, const C* grad, C all_weights, T* out) const {
    Column at_label;
    Column everywhere;
    for (int64_t r = 0; r < rows; ++r) {
      const C scale = scale_of(first + r, grad);
      at_label[r] = is_ignored(first + r) ? 0 : scale * label_share_ * weights_[labels_[first + r]];
      everywhere[r] = scale * class_share_;
    }
    const C* normalizers = normalizers_ + 2 * first;
    const int64_t* labels = labels_ + first;
    for (int64_t c = 0; c < classes_; ++c) {
      const C weight = weights_[c];
      Column column;
      for (int64_t r = 0; r < rows; ++r) column[r] = scores_[(first + r) * classes_ + c];
#pragma omp simd
      for (int64_t r = 0; r < rows; ++r) {
        const C probability = cpu::decay(column[r] - normalizers[2 * r] - normalizers[2 * r + 1]);
        const C own = at_label[r];
        column[r] = probability * (own + everywhere[r] * all_weights) - everywhere[r] * weight -
                    (labels[r] == c ? own : 0);
      }
      for (int64_t r = 0; r < rows; ++r) out[(first + r) * classes_ + c] = convert<T>(column[r]);
    }
  }

  bool is_ignored(int64_t row) const { return labels_[row] == loss_.ignore_index; }

  C scale_of(int64_t row, const C* grad) const {
    return is_ignored(row) ? 0 : grad[loss_.reduction == Reduction::none ? row : 0] / *divisor_;
  }

  void normalize_row(int64_t row) const {
    C maximum = 0;
    C log_sum = 0;
    if (loss_.from_logits) {
      const cpu::RowNormalizer<T> normalizer(scores_ + row * classes_, classes_);
      maximum = normalizer.maximum;
      log_sum = std::log(normalizer.sum);
    }
    normalizers_[2 * row] = maximum;
    normalizers_[2 * row + 1] = log_sum;
  }

  C row_loss(int64_t row) const {
    if (is_ignored(row)) return 0;
    const T* x = scores_ + row * classes_;
    const C maximum = normalizers_[2 * row];
    const C log_sum = normalizers_[2 * row + 1];
    const C* weight = weights_.data();
    const C at_label = label_share_ * weight[labels_[row]] * (log_sum - (x[labels_[row]] - maximum));
    if (loss_.smoothing == 0) return at_label;
    double everywhere = 0;
#pragma omp simd reduction(+ : everywhere)
    for (int64_t c = 0; c < classes_; ++c) everywhere += weight[c] * (log_sum - (x[c] - maximum));
    return at_label + class_share_ * static_cast<C>(everywhere);
  }

  void row_gradient(int64_t row, C scale, C all_weights, T* out) const {
    const int64_t label = is_ignored(row) ? 0 : labels_[row];
    const C* weight = weights_.data();
    const C at_label = scale * label_share_ * weight[label];
    if (!loss_.from_logits) {
      std::fill_n(out, classes_, convert<T>(C(0)));
      out[label] = convert<T>(-at_label);
      return;
    }
    const T* x = scores_ + row * classes_;
    const C maximum = normalizers_[2 * row];
    const C log_sum = normalizers_[2 * row + 1];
    const C everywhere = scale * class_share_;
    const C mass = at_label + everywhere * all_weights;
    const auto without_label = [=](int64_t c) {
      return cpu::decay(x[c] - maximum - log_sum) * mass - everywhere * weight[c];
    };
    cpu::for_each_overlapping(classes_, [=](int64_t c) { out[c] = convert<T>(without_label(c)); });
    out[label] = convert<T>(without_label(label) - at_label);
  }

  ClassLoss loss_;
  int64_t count_;
  int64_t classes_;
  const T* scores_;
  const int64_t* labels_;
  C* normalizers_;
  C* divisor_;
  std::vector<C> weights_;
  C label_share_;
  C class_share_;
};

struct CpuClassLoss final : ClassLossKernels {
  void forward(const ClassLoss& loss, const ClassLossTensors& tensors, const Tensor& row_losses,
               const Tensor& reduced) const override {
    visit_floating(tensors.scores.dtype(), [&]<class T>() {
      Rows<T>(loss, tensors).forward(elements<Compute<T>>(row_losses), elements<Compute<T>>(reduced));
    });
  }

  void backward(const ClassLoss& loss, const ClassLossTensors& tensors, const Tensor& grad,
                const Tensor& out) const override {
    visit_floating(tensors.scores.dtype(), [&]<class T>() {
      Rows<T>(loss, tensors).backward(elements<Compute<T>>(grad), elements<T>(out));
    });
  }
};

}  // namespace

const ClassLossKernels& ClassLossKernels::cpu() { return instance<CpuClassLoss>; }

}  // namespace wick
