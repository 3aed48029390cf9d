#include "wick/train/run_checks.h"

#include <algorithm>
#include <cmath>

#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"
#include "wick/tensor/checksum.h"
#include "wick/tensor/creation.h"
#include "wick/train/checkpoint/dataset_fingerprint.h"
#include "wick/train/diverged.h"

namespace wick::training {
namespace {

constexpr std::string_view op = "Run";

bool is_finite(const Tensor& tensor) {
  return !is_floating(tensor.dtype()) || std::isfinite(tensor.detach().sum().item());
}

int64_t checksum_of(const std::vector<Tensor>& tensors) {
  std::vector<int64_t> sums;
  for (const Tensor& tensor : tensors) sums.push_back(checksum(tensor));
  return checksum(tensor(sums));
}

/// The same on two ranks whose data sets cannot be told apart.
int64_t checksum_of(const data::Loader& loader) {
  const DatasetFingerprint record = DatasetFingerprint::of(loader.dataset());
  std::vector<Tensor> marks{full({}, record.size), tensor(record.fingerprints), tensor(record.subset)};
  if (record.fingerprints.empty()) {
    // A loader gives the samples' random choices a sequence that is the same on every rank.
    const data::LoaderOptions plain{
        .batch_size = loader.options().batch_size, .seed = 0, .collate_fn = loader.options().collate_fn};
    const data::Batch batch = *with_options(loader, plain).begin();
    marks.insert(marks.end(), batch.begin(), batch.end());
  }
  return checksum_of(marks);
}

}  // namespace

void check_shards(const data::Loader& loader, const dist::World& world) {
  if (world.size() == 1) return;
  const data::LoaderOptions& options = loader.options();
  const bool is_sharded = options.shard.world_size > 1;
  const int64_t share = is_sharded ? options.shard.rank : checksum_of(loader);
  const auto order =
      is_sharded && (options.shuffle || options.sampler) ? static_cast<int64_t>(options.seed) : 0;
  const Tensor ranks =
      dist::gather_from_ranks(world, tensor(std::vector{options.shard.world_size, share, order}));
  const auto distinct = [&](int64_t column) {
    const std::vector<int64_t> values = ranks.select(1, column).to_vector<int64_t>();
    return std::ssize(std::set(values.begin(), values.end()));
  };
  if (distinct(0) > 1 || distinct(1) < world.size() ||
      (is_sharded && options.shard.world_size != world.size())) {
    fail(op,
         "the loader is not sharded over the {} ranks, so they would take the same samples; give it "
         ".shard = world.shard(), as flags.loader_options() does",
         world.size());
  }
  if (distinct(2) > 1)
    fail(op, "the ranks' loaders have different seeds, so their shards would overlap; give all the same one");
}

void check_same_meaning(const Evaluation& evaluation, const RunState& run) {
  if (!evaluation.classes.empty() && !run.classes.empty() && evaluation.classes != run.classes) {
    fail(op,
         "the evaluation's labels stand for other classes than the run's; give its ImageFolder .classes = "
         "the training set's classes()");
  }
  if (evaluation.is_multilabel && run.task == Task::multiclass) {
    fail(op,
         "the evaluation's rows of targets were taken for several labels, but the run learns one for each "
         "sample; give it class numbers, or set RunOptions::task");
  }
  const int64_t level = run.read_options ? run.read_options->white_level.value_or(0) : 0;
  if (level > 0 && evaluation.white_level.value_or(level) != level) {
    fail(op,
         "the evaluation's 16-bit images are scaled to another white than the run's; give its ImageFolder "
         ".white_level = {}",
         level);
  }
}

WeightChecks::WeightChecks(const nn::Module& model, dist::World world)
    : model_(model),
      world_(std::move(world)),
      first_checksum_(world_.size() > 1 ? checksum_of(model.parameters()) : 0) {
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (!is_finite(buffer)) masks_.insert(name);
  }
}

void WeightChecks::after_step() {
  if (world_.size() == 1 || has_seen_an_update_) return;
  dist::check_same_values(op, world_, model_.named_parameters());
  const bool has_moved = checksum_of(model_.parameters()) != first_checksum_;
  has_seen_an_update_ =
      dist::reduce_over_ranks(world_, {has_moved ? 1 : 0}, dist::ReduceOp::max).front() == 1;
}

void WeightChecks::before_saving(int64_t step) const {
  const StateDict state = model_.state_dict();
  const auto bad = std::ranges::find_if(state, [&](const StateDict::Entry& entry) {
    return !masks_.contains(entry.first) && !is_finite(entry.second);
  });
  // Each rank has buffers of its own.
  int64_t from_the_end = std::distance(bad, state.end());
  if (world_.size() > 1)
    from_the_end = dist::reduce_over_ranks(world_, {from_the_end}, dist::ReduceOp::max).front();
  if (from_the_end > 0)
    throw Diverged(
        fmt::format("{} is not finite after step {}", std::prev(state.end(), from_the_end)->first, step));
  if (world_.size() > 1) dist::check_same_values(op, world_, model_.named_parameters());
}

}  // namespace wick::training
