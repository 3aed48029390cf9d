#include "wick/data/loader.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "wick/data/default_workers.h"
#include "wick/data/epoch.h"
#include "wick/data/indices.h"
#include "wick/data/multi_hot_maker.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "Loader";
constexpr int64_t most_workers = 1024;
constexpr int most_default_workers = 16;

std::atomic<int> cores_for_workers = 0;

/// Makes batches of any set but Wick's images, and of any set with a collate_fn.
class PlainBatchMaker final : public BatchMaker {
 public:
  PlainBatchMaker(const Dataset& dataset, const LoaderOptions& options)
      : dataset_(dataset), options_(options) {}

  std::vector<Tensor> prepare(const BatchIndices& samples, const Staging& /*staging*/) const override {
    std::vector<Tensor> tensors;
    for (Tensor tensor : options_.collate_fn ? collated(samples) : stacked(samples)) {
      check_defined(op, {"a tensor of the batch", tensor});
      if (options_.device.is_cpu()) tensor = tensor.to(options_.device);
      if (options_.dtype && is_floating(tensor.dtype())) tensor = tensor.to(*options_.dtype);
      tensors.push_back(std::move(tensor));
    }
    return tensors;
  }

 private:
  /// The whole batch draws from the sequence of its first sample.
  Batch stacked(const BatchIndices& samples) const {
    const OwnSequence sequence(samples.keys.front());
    return dataset_.get_batch(samples.indices);
  }

  Batch collated(const BatchIndices& samples) const {
    std::vector<Sample> each;
    for (size_t i = 0; i < samples.indices.size(); ++i) {
      const OwnSequence sequence(samples.keys[i]);
      each.push_back(dataset_.get(samples.indices[i]));
    }
    const OwnSequence sequence(branch(samples.keys.front(), Drawer::collate_fn));
    return options_.collate_fn(each);
  }

  const Dataset& dataset_;
  LoaderOptions options_;
};

void check(const LoaderOptions& options) {
  if (options.batch_size < 1) fail(op, "batch_size is {}, but must be at least 1", options.batch_size);
  if (options.shard.rank < 0 || options.shard.rank >= options.shard.world_size) {
    fail(op, "the shard has rank {} and world_size {}, but needs 0 <= rank < world_size", options.shard.rank,
         options.shard.world_size);
  }
  if (options.dtype && !is_floating(*options.dtype))
    fail(op, "dtype is {}, but must be a floating type", *options.dtype);
  if (const int64_t workers = options.num_workers.value_or(0); workers < 0 || workers > most_workers)
    fail(op, "num_workers is {}, but must be from 0 to {}", workers, most_workers);
  if (options.prefetch_factor < 1 || options.prefetch_factor > most_workers)
    fail(op, "prefetch_factor is {}, but must be from 1 to {}", options.prefetch_factor, most_workers);
  require_available(options.device);
}

void check_sampler(const LoaderOptions& options, int64_t samples) {
  if (!options.sampler) return;
  if (options.shuffle)
    fail(op, "got both a sampler and shuffle, but the sampler decides the order; set shuffle = false");
  if (const int64_t weights = options.sampler->dataset_size().value_or(samples); weights != samples) {
    fail(op,
         "the sampler has {} weights, but the data set has {} samples; give a weight for each sample, not "
         "for each class",
         weights, samples);
  }
}

uint64_t choose_seed(const LoaderOptions& options) {
  if (options.seed != LoaderOptions::no_seed) return options.seed;
  // Ranks may seed themselves apart, but their shards are parts of one order.
  return options.shard.world_size == 1 ? initial_seed() : seed_of_rank_zero().value_or(0);
}

std::shared_ptr<const BatchPlan> make_plan(std::shared_ptr<const Dataset> dataset,
                                           const LoaderOptions& options) {
  if (!dataset) fail(op, "the data set is null");
  if (dataset->size() < 0) fail(op, "the data set's size is {}, but must not be negative", dataset->size());
  check(options);
  check_sampler(options, dataset->size());

  std::vector<int64_t> indices(dataset->size());
  std::iota(indices.begin(), indices.end(), 0);
  const Dataset& whole = unwrap_subsets(*dataset, indices);

  BatchPlan plan{.dataset = std::move(dataset),
                 .options = options,
                 .was_given_seed = options.seed != LoaderOptions::no_seed};
  plan.options.seed = choose_seed(options);
  if (const auto* images = dynamic_cast<const ImageDataset*>(&whole);
      images != nullptr && !options.collate_fn) {
    plan.maker = with_multi_hot_targets(
        image_batch_maker(*images, indices, options.device, options.dtype,
                          /*share_batches=*/options.batch_size > 1, options.decode_on_gpu),
        *images, options.device);
  } else {
    plan.maker = std::make_shared<PlainBatchMaker>(whole, options);
  }
  plan.indices = std::make_shared<const std::vector<int64_t>>(std::move(indices));
  if (!options.num_workers) plan.options.num_workers = plan.maker->wants_workers() ? default_workers() : 0;
  if (options.device.is_cuda()) plan.copy_stream.emplace(options.device);
  return std::make_shared<const BatchPlan>(std::move(plan));
}

}  // namespace

int default_workers() {
  return std::min(std::max(get_num_threads(), cores_for_workers.load()), most_default_workers);
}

void set_cores_for_workers(int cores) { cores_for_workers = cores; }

Loader::Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : plan_(make_plan(std::move(dataset), options)) {}

const Dataset& Loader::dataset() const { return *plan_->dataset; }

const LoaderOptions& Loader::options() const { return plan_->options; }

bool Loader::was_given_seed() const { return plan_->was_given_seed; }

int64_t Loader::num_samples() const { return plan_->samples_of_all_ranks(); }

int64_t Loader::size() const { return plan_->batches(); }

void Loader::set_epoch(int64_t epoch, int64_t first_batch) {
  if (epoch < 0) fail(op, "epoch is {}, but must not be negative", epoch);
  if (first_batch < 0 || first_batch > size())
    fail(op, "first_batch is {}, but must be from 0 to the epoch's {} batches", first_batch, size());
  epoch_ = epoch;
  first_batch_ = first_batch;
}

Loader Loader::for_evaluation() const {
  BatchPlan plan = *plan_;
  plan.options.shuffle = plan.options.drop_last = plan.pads_shards = false;
  plan.options.sampler.reset();
  plan.options.batch_transform = nullptr;
  Loader loader = *this;
  loader.plan_ = std::make_shared<const BatchPlan>(std::move(plan));
  loader.set_epoch(0);
  return loader;
}

Loader::Iterator Loader::begin() {
  return Iterator(std::make_shared<Epoch>(plan_, epoch_++, std::exchange(first_batch_, 0)));
}

Batch Loader::Iterator::operator*() const { return epoch_->current(); }

Loader::Iterator& Loader::Iterator::operator++() {
  epoch_->advance();
  return *this;
}

bool Loader::Iterator::operator==(std::default_sentinel_t /*end*/) const { return epoch_->done(); }

}  // namespace wick::data
