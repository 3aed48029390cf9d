#include "wick/data/mixup.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "wick/ops/binary.h"
#include "wick/ops/index.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

void check_options(std::string_view op, const MixOptions& options) {
  if (!(options.alpha > 0 && std::isfinite(options.alpha)))
    fail(op, "alpha is {}, but a positive number is expected", options.alpha);
  if (options.num_classes.value_or(1) < 1)
    fail(op, "num_classes is {}, but must be at least 1", *options.num_classes);
}

/// Checks the batch, and returns its labels as floating [N, classes].
Tensor soft_labels(std::string_view op, const Batch& batch, std::optional<int64_t> classes) {
  if (batch.size() != 2)
    fail(op, "the batch has {} tensors, but images and labels are expected", batch.size());
  const auto [images, labels] = batch;
  check_defined(op, {"images", images});
  check_defined(op, {"labels", labels});
  if (images.dim() != 4 || images.numel() == 0)
    fail(op, "the images are {}, but a batch [N, C, H, W] is expected", images.shape());
  const int64_t count = images.size(0);
  if (labels.dim() == 2 && labels.shape() == Shape{count, classes.value_or(labels.size(1))})
    return is_floating(labels.dtype()) ? labels : labels.to(DType::float32);
  if (labels.shape() != Shape{count} || labels.dtype() != DType::int64) {
    fail(op, "the labels are {} {}, but int64 [{}] or [{}, {}] is expected", labels.dtype(), labels.shape(),
         count, count, classes ? std::to_string(*classes) : "classes");
  }
  if (!classes) fail(op, "the labels are class numbers, so num_classes must be given");
  // A GPU's labels are checked by the scatter, which does not wait for them.
  for (const int64_t label :
       labels.device().is_cpu() ? labels.to_vector<int64_t>() : std::vector<int64_t>()) {
    if (label < 0 || label >= *classes) fail(op, "a label is {}, but num_classes is {}", label, *classes);
  }
  const TensorOptions floats{.dtype = DType::float32, .device = labels.device()};
  return scatter_add(zeros({count, *classes}, floats), 1, labels.unsqueeze(1), ones({count, 1}, floats));
}

/// Calls `join(some of to, some of from)` so that each row meets the one before it, and the first the last.
/// Rolling the batch would copy it.
template <class Join>
void join_previous(const Tensor& to, const Tensor& from, const Join& join) {
  const int64_t count = to.size(0);
  join(to.slice(0, 0, 1), from.slice(0, count - 1, count));
  if (count > 1) join(to.slice(0, 1, count), from.slice(0, 0, count - 1));
}

Tensor blend_with_previous(const Tensor& rows, double own_share) {
  Tensor blended = rows * own_share;
  join_previous(blended, rows, [&](const Tensor& to, const Tensor& from) { to.add_(from, 1 - own_share); });
  return blended;
}

double draw_beta(double alpha, const RandomWords& words) {
  std::mt19937_64 bits(uint64_t{words.w0} << 32U | words.w1);
  std::gamma_distribution<double> gamma(alpha);
  const double own = gamma(bits);
  const double other = gamma(bits);
  // A tiny alpha can make both vanish. Its shares are then 0 or 1, with even chances.
  return own + other > 0 ? own / (own + other) : static_cast<double>(bits() % 2);
}

/// The ends of a box that covers `fraction` of a side around a random place, less what falls outside.
std::pair<int64_t, int64_t> draw_extent(int64_t side, double fraction, uint32_t word) {
  const auto middle = static_cast<int64_t>(uint64_t{word} * side >> 32U);
  const auto reach = static_cast<int64_t>(fraction / 2 * static_cast<double>(side));
  return {std::max<int64_t>(middle - reach, 0), std::min(middle + reach, side)};
}

}  // namespace

MixUp::MixUp(const MixOptions& options) : options_(options) { check_options("MixUp", options); }

Batch MixUp::operator()(const Batch& batch) const {
  const Tensor labels = soft_labels("MixUp", batch, options_.num_classes);
  if (!is_floating(batch[0].dtype()))
    fail("MixUp", "the images are {}, but floating ones are expected; add ToTensor()", batch[0].dtype());
  const double share = draw_beta(options_.alpha, random_words(next_host_key(), 0));
  return {blend_with_previous(batch[0], share), blend_with_previous(labels, share)};
}

CutMix::CutMix(const MixOptions& options) : options_(options) { check_options("CutMix", options); }

Batch CutMix::operator()(const Batch& batch) const {
  const Tensor labels = soft_labels("CutMix", batch, options_.num_classes);
  const Tensor& images = batch[0];
  const RandomWords words = random_words(next_host_key(), 0);
  const double fraction = std::sqrt(1 - draw_beta(options_.alpha, words));
  const auto rows = draw_extent(images.size(2), fraction, words.w2);
  const auto columns = draw_extent(images.size(3), fraction, words.w3);
  const int64_t area = (rows.second - rows.first) * (columns.second - columns.first);
  if (area == 0) return {images, labels};

  const auto box_of = [&](const Tensor& all) {
    return all.slice(2, rows.first, rows.second).slice(3, columns.first, columns.second);
  };
  const Tensor pasted = copy_of(images);
  join_previous(box_of(pasted), box_of(images), [](const Tensor& to, const Tensor& from) { to.copy_(from); });
  const auto whole = static_cast<double>(images.size(2) * images.size(3));
  return {pasted, blend_with_previous(labels, 1 - static_cast<double>(area) / whole)};
}

}  // namespace wick::data
