#include "wick/data/epoch.h"

#include <algorithm>
#include <utility>

#include "wick/data/indices.h"
#include "wick/data/shard_order.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

/// `position` counts the samples of all ranks, so the number of ranks does not change what a sample draws.
RandomKey sample_key(uint64_t seed, uint64_t epoch, int64_t position) {
  // This is far from the streams that people pass to manual_seed.
  constexpr uint64_t loader_stream = 0xDA7A5EED;
  const RandomWords words = random_words({.seed = seed, .stream = loader_stream, .draw = epoch}, position);
  return {.seed = uint64_t{words.w0} << 32U | words.w1, .stream = words.w2, .draw = 0};
}

bool needs_upload(const Tensor& tensor) { return tensor.device().is_cpu() && !tensor.requires_grad(); }

std::vector<Tensor> prepare_pinned(const BatchMaker& maker, const BatchIndices& samples) {
  std::vector<Tensor> staged;
  std::vector<Tensor> tensors = maker.prepare(samples, [&](const Shape& shape, DType dtype) {
    return staged.emplace_back(cuda::empty_pinned(shape, dtype));
  });
  for (Tensor& tensor : tensors) {
    const auto holds_it = [&](const Tensor& pinned) { return impl(pinned).storage == impl(tensor).storage; };
    if (!needs_upload(tensor) || (is_dense(tensor) && std::ranges::any_of(staged, holds_it))) continue;
    const Shape shape = tensor.shape();
    const Tensor pinned = view::strided(cuda::empty_pinned(shape, tensor.dtype()), shape,
                                        dense_strides(shape, dim_order(tensor)));
    copy_into(pinned, tensor);
    tensor = pinned;
  }
  return tensors;
}

}  // namespace

int64_t BatchPlan::samples_of_all_ranks() const {
  return options.sampler ? options.sampler->size() : std::ssize(*indices);
}

int64_t BatchPlan::samples() const {
  const int64_t all = samples_of_all_ranks();
  return shard_size(pads_shards ? all : std::max<int64_t>(all - options.shard.rank, 0), options.shard);
}

int64_t BatchPlan::batches() const {
  const bool has_short_batch = !options.drop_last && samples() % options.batch_size != 0;
  return samples() / options.batch_size + (has_short_batch ? 1 : 0);
}

Epoch::Epoch(std::shared_ptr<const BatchPlan> plan, uint64_t number, int64_t first_batch)
    : plan_(std::move(plan)), number_(number), batches_(plan_->batches()), batch_(first_batch) {
  const LoaderOptions& options = plan_->options;
  order_ = choose_order();
  order_.resize(plan_->samples());
  for (int64_t& index : order_) index = (*plan_->indices)[index];
  if (const int64_t workers = options.num_workers.value_or(0); workers > 0) {
    workers_.emplace(first_batch, batches_, workers, workers * options.prefetch_factor,
                     [this](int64_t batch) { return prepare(batch); });
  }
}

std::vector<int64_t> Epoch::choose_order() const {
  const LoaderOptions& options = plan_->options;
  const int64_t samples = std::ssize(*plan_->indices);
  if (!options.sampler) {
    const auto seed = options.shuffle ? std::optional(options.seed + number_) : std::nullopt;
    return shard_order(samples, options.shard, seed);
  }
  const Autocast full_precision(false);
  const OwnSequence sequence(branch(sample_key(options.seed, number_, 0), Drawer::sampler));
  const std::vector<int64_t> order = (*options.sampler)(static_cast<int64_t>(number_));
  check_indices("Sampler", order, samples);
  return deal(order, options.shard);
}

RandomKey Epoch::key_at(int64_t place) const {
  const LoaderOptions& options = plan_->options;
  return sample_key(options.seed, number_, options.shard.rank + place * options.shard.world_size);
}

std::vector<Tensor> Epoch::prepare(int64_t batch) const {
  // A scope around the loop does not reach the workers, so it must not reach the loop's own thread either.
  const Autocast full_precision(false);
  const LoaderOptions& options = plan_->options;
  const int64_t first = batch * options.batch_size;
  std::vector<RandomKey> keys(std::min(options.batch_size, std::ssize(order_) - first));
  for (int64_t i = 0; i < std::ssize(keys); ++i) keys[i] = key_at(first + i);
  const BatchIndices samples{.indices = {&order_[first], keys.size()}, .keys = keys};
  if (options.device.is_cuda()) return prepare_pinned(*plan_->maker, samples);
  return plan_->maker->prepare(samples,
                               [](const Shape& shape, DType dtype) { return empty(shape, {dtype}); });
}

std::vector<Tensor> Epoch::prepared() { return workers_ ? workers_->take() : prepare(batch_); }

std::vector<Tensor> Epoch::start_upload(std::vector<Tensor> tensors) const {
  const cuda::StreamGuard guard(plan_->copy_stream.value());
  for (Tensor& tensor : tensors) {
    if (!needs_upload(tensor)) continue;
    const Tensor target = allocate(tensor.shape(), dim_order(tensor), tensor.dtype(), plan_->options.device);
    cuda::copy_async(target, tensor);
    tensor = target;
  }
  return tensors;
}

Batch Epoch::arrive_on_gpu() {
  std::vector<Tensor> tensors = on_the_way_ ? std::move(*on_the_way_) : start_upload(prepared());
  on_the_way_.reset();
  const cuda::Stream compute = cuda::Stream::current(plan_->options.device);
  compute.wait_stream(plan_->copy_stream.value());
  for (Tensor& tensor : tensors) {
    tensor = tensor.to(plan_->options.device);
    compute.record_use(tensor);
  }
  // Begun now, the next copy overlaps this step even if the loop waits for the GPU in every step.
  if (workers_ && workers_->next_is_ready()) on_the_way_ = start_upload(workers_->take());
  return plan_->maker->finish(std::move(tensors));
}

const Batch& Epoch::current() {
  if (done()) fail("Loader", "the epoch has no batch left");
  const LoaderOptions& options = plan_->options;
  if (!current_) current_ = options.device.is_cuda() ? arrive_on_gpu() : Batch(prepared());
  if (options.batch_transform && !is_transformed_) {
    const Autocast full_precision(false);
    const OwnSequence sequence(branch(key_at(batch_ * options.batch_size), Drawer::batch_transform));
    current_ = options.batch_transform(*current_);
    is_transformed_ = true;
  }
  return *current_;
}

void Epoch::advance() {
  if (done()) return;
  if (!current_) {
    if (!on_the_way_ && workers_) workers_->skip();
    on_the_way_.reset();
  }
  current_.reset();
  is_transformed_ = false;
  ++batch_;
}

}  // namespace wick::data
