#include "wick/cli/train/features.h"

#include <fmt/format.h>

#include <numeric>

#include "wick/data/subset.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/error.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/memory.h"

namespace wick::cli {
namespace {

/// In full precision, as those that `wick predict` will give the head.
Tensor features_of(nn::models::Model& net, const Tensor& images) {
  const NoGrad no_grad;
  const Autocast full_precision(false);
  return net.features(images);
}

Tensor rows_like(const Tensor& batch, int64_t rows) {
  Shape shape = batch.shape();
  shape[0] = rows;
  return zeros(shape, {batch.dtype()});
}

}  // namespace

Features::Features(nn::models::Model& net, std::shared_ptr<const data::Dataset> photos,
                   const training::Flags& flags)
    : net_(net), photos_(std::move(photos)), flags_(flags) {
  const auto [image, label] = photos_->get(0);
  const Tensor one = features_of(net, image.unsqueeze(0).to(flags.dtype()).to(flags.device()));
  const int64_t bytes = photos_->size() * one.numel() * element_size(one.dtype());
  if (bytes > memory_limit() / flags.world.local_size() / 2) {
    throw Error(
        fmt::format("--freeze: the features of {} photos need {} MiB, which is over half of the memory",
                    photos_->size(), bytes >> 20));
  }
  features_ = rows_like(one, photos_->size());
  labels_ = rows_like(label.unsqueeze(0), photos_->size());
}

std::shared_ptr<const data::Dataset> Features::dataset() const {
  return std::make_shared<data::TensorDataset>(std::vector{features_, labels_});
}

void Features::compute(int64_t batch_size) const {
  const dist::World& world = flags_.world;
  data::LoaderOptions loading = flags_.loader_options();
  loading.batch_size = batch_size;
  loading.shuffle = false;
  loading.shard = {};
  // The ranks meet after each round, so none waits long enough to time out.
  const int64_t round = 64 * batch_size;
  for (int64_t begin = 0; begin < photos_->size(); begin += round * world.size()) {
    const int64_t count = std::min(round * world.size(), photos_->size() - begin);
    int64_t row = begin + count * world.rank() / world.size();
    std::vector<int64_t> own(begin + count * (world.rank() + 1) / world.size() - row);
    std::iota(own.begin(), own.end(), row);
    for (auto [x, y] : data::Loader(data::Subset(photos_, own), loading)) {
      features_.slice(0, row, row + x.size(0)).copy_(features_of(net_, x));
      labels_.slice(0, row, row + x.size(0)).copy_(y);
      row += x.size(0);
    }
    // The rows of the other ranks are still zero.
    for (const Tensor& all : {features_, labels_}) {
      const Tensor rows = all.slice(0, begin, begin + count);
      const Tensor sum = rows.to(world.device()).clone();
      world.all_reduce(sum);
      rows.copy_(sum);
    }
  }
}

}  // namespace wick::cli
