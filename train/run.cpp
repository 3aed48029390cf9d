#include "wick/train/run.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "wick/base/numbers.h"
#include "wick/base/utf8.h"
#include "wick/dist/host_collectives.h"
#include "wick/nn/class_names.h"
#include "wick/ops/describe.h"
#include "wick/ops/loss_log.h"
#include "wick/optim/whole_state.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/io/file.h"
#include "wick/tensor/random.h"
#include "wick/train/checkpoint/initial_state.h"
#include "wick/train/checkpoint/model_modes.h"
#include "wick/train/checkpoint/reading.h"
#include "wick/train/checkpoint/resume.h"
#include "wick/train/checkpoint/stored_head.h"
#include "wick/train/checkpoint/stored_settings.h"
#include "wick/train/checkpoint/trained_model.h"
#include "wick/train/diverged.h"
#include "wick/train/interrupt.h"
#include "wick/train/last_batch.h"
#include "wick/train/logs/loss_queue.h"
#include "wick/train/logs/profile.h"
#include "wick/train/logs/report/page.h"
#include "wick/train/logs/run_log.h"
#include "wick/train/out_folder.h"
#include "wick/train/quirks.h"
#include "wick/train/run_checks.h"

namespace wick::training {
namespace {

constexpr std::string_view op = "Run";

/// The sign of a NaN means nothing, but would be printed.
double printable(double loss) { return std::isnan(loss) ? std::abs(loss) : loss; }

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::string first_line(const Flags& flags, const data::Dataset& dataset) {
  const std::string ranks = flags.world.size() > 1 ? fmt::format("{} ranks, ", flags.world.size()) : "";
  return fmt::format("{}, {}, {}{}", describe(flags.device()), to_string(flags.precision), ranks,
                     dataset.describe());
}

/// A loss that is written by hand shows in no log, and then the labels tell.
Task task_of(LossLog losses, bool has_class_indices) {
  if (losses.binary != losses.categorical) return losses.binary ? Task::multilabel : Task::multiclass;
  return has_class_indices ? Task::multiclass : Task::other;
}

/// `rank` is that of the labels: 1 in a batch, and 0 in a sample.
bool holds_class_indices(const data::Batch& tensors, int64_t rank) {
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
    return tensor.dim() == rank && !is_floating(tensor.dtype());
  });
}

/// MixUp and its like turn class indices into probabilities, so only a sample still shows them.
bool hides_class_indices(const data::Loader& loader) {
  if (!loader.options().batch_transform) return false;
  const OwnSequence sequence(RandomKey{});
  return holds_class_indices(loader.dataset().get(0), 0);
}

/// A loader that was given no seed goes on with the one that its run began with.
data::Loader with_seed(const data::Loader& loader, uint64_t seed) {
  data::LoaderOptions options = loader.options();
  if (loader.was_given_seed() || options.seed == seed) return loader;
  options.seed = seed;
  return with_options(loader, options);
}

}  // namespace

struct Run::State {
  State(const Flags& flags, nn::Module& model, optim::Optimizer& optimizer, const data::Loader& loader,
        RunOptions given)
      : flags(flags),
        options(std::move(given)),
        model(model),
        optimizer(optimizer),
        loader(loader),
        run(initial_state(flags, model, optimizer, loader, options)),
        optimizer_state(optimizer),
        parts{{"model", model}, {"optimizer", optimizer_state}},
        modes(model),
        weight_checks(model, flags.world) {
    parts.insert(parts.end(), options.also_save.begin(), options.also_save.end());
    check_part_names(all_parts());
    if (loader.size() < 1)
      fail(op, "an epoch has no steps, but needs at least 1; is the batch larger than the data set?");
    check_shards(loader, flags.world);
    share_settings(model, flags.world);
    check_last_batch(model, loader);
    has_hidden_class_indices = hides_class_indices(loader);
    if (options.folder.empty()) {
      options.folder = prepare_out(flags);
    } else if (is_leader()) {
      claim_folder(options.folder, flags);
    }
    if (is_leader()) lock.emplace(options.folder);

    // Otherwise a later --resume could join the old run's state to this one's logs.
    if (is_leader() && !(flags.resume && std::filesystem::exists(checkpoint_path())))
      retire_run(options.folder);

    std::vector<std::string> lines{first_line(flags, samples())};
    for (const std::string& quirk : flags.fix_quirks ? std::vector<std::string>() : options.quirks)
      lines.push_back(fmt::format("quirk: {}", quirk));
    lines.push_back("the results go to " + options.folder.string());
    if (flags.resume) {
      std::ranges::copy(resume(checkpoint_path(), flags.world, parts, optimizer, samples(), run),
                        std::back_inserter(lines));
      modes.apply(run.mode_changes);
      restore_settings(model, run.model_settings);
      this->loader = with_seed(loader, run.loader_seed);
      run.loader_seed = this->loader.options().seed;
    }
    model.set_class_names(run.classes);
    batch = std::min(ceil_div(run.epoch_samples, global_batch_size()), loader.size());
    last_saved_step = run.step;
    if (is_leader()) log.emplace(options.folder, run, last_step());
    for (const std::string& line : lines) print(io::printable(line));
    if (!flags.dump_batches.empty()) std::filesystem::create_directories(flags.dump_batches);
    if (flags.profile && is_leader()) profile.emplace(options.folder, flags.resume, flags.device());
    queue.emplace(flags.world, run.seconds);
  }

  bool is_leader() const { return flags.world.rank() == 0; }
  std::filesystem::path checkpoint_path() const { return options.folder / checkpoint_name; }
  std::filesystem::path best_path() const { return options.folder / best_name; }
  const data::Dataset& samples() const { return options.source ? *options.source : loader.dataset(); }
  int64_t global_batch_size() const {
    return std::min(loader.options().batch_size, loader.num_samples()) * loader.options().shard.world_size;
  }

  std::vector<CheckpointPart> all_parts() {
    std::vector<CheckpointPart> all = parts;
    all.emplace_back("run", run);
    return all;
  }

  int64_t last_step() const {
    const int64_t by_epochs = run.step + (flags.epochs - run.epochs) * loader.size() - batch;
    return std::min(by_epochs, flags.steps.value_or(by_epochs));
  }

  /// Whether the run stands before the loop or after it, with no epoch left half done.
  bool rests_between_epochs() const { return phase == Phase::outside && batch == 0; }
  bool has_ended() const { return run.is_stopped || run.epochs >= flags.epochs; }
  bool done() const { return has_ended() || (flags.steps && run.step >= *flags.steps); }

  void print(const std::string& line) {
    if (log) log->print(line);
  }

  /// Records the steps that have ended, until at most `keep` are left on the device.
  void catch_up(int64_t keep) {
    while (const std::optional<EndedStep> ended = queue->take(keep)) {
      const StepRecord& record = ended->record;
      if (std::isfinite(record.loss)) add_to_mean(record);
      if (log) log->add(record);
      if (!std::isfinite(record.loss))
        throw Diverged(fmt::format("the loss at step {} is {}", record.step, printable(record.loss)));
      must_stop = must_stop || ended->wants_stop;
      run.seconds = record.seconds;
    }
  }

  void add_to_mean(const StepRecord& record) {
    run.epoch_losses.push_back(record.loss);
    const int64_t steps = std::ssize(run.epoch_losses);
    if (options.print_every <= 0 || steps % options.print_every != 0) return;
    print(fmt::format("epoch {}  batch {}/{}  mean loss {:.4f}", record.epoch, steps, loader.size(),
                      mean(std::span(run.epoch_losses).last(options.print_every))));
  }

  /// This follows the first step of each epoch, since the program may change either between epochs.
  void note_task_and_modes() {
    run.task = options.task.value_or(task_of(loss_log(), has_class_indices));
    run.mode_changes = modes.changes();
  }

  /// Throws, on all ranks together, unless the model is fit to be saved. Then it brings its record up to
  /// date.
  void prepare_to_save() {
    catch_up(0);
    weight_checks.before_saving(run.step);
    const nn::models::Model* const net = find_model(model);
    run.has_untrained_head =
        run.step == 0 && (run.has_untrained_head || (net != nullptr && net->has_untrained_head()));
    run.model_settings = describe_settings(model, run.preprocessing);
  }

  void write_weights(const std::filesystem::path& path, std::optional<double> score = {},
                     io::Metadata metadata = {}) const {
    metadata.merge(describe_weights(run, loaded_best_step.value_or(run.step), score));
    metadata.merge(quirks_metadata(flags));
    nn::save_with_class_names(model, path, metadata);
  }

  /// The file is asked, and not the checkpoint, since a kill may come between the two.
  std::optional<TrainedModel> best() const {
    return std::filesystem::exists(best_path()) ? read_description(best_path()) : std::nullopt;
  }

  void save() {
    prepare_to_save();
    run.has_ended = has_ended();
    run.epoch_samples = batch * global_batch_size();
    run.rng_states = dist::gather_from_ranks(flags.world, get_rng_state());
    last_saved_step = run.step;
    if (!log) return;
    log->flush();
    run.metrics_lines = log->metrics_lines();
    save_checkpoint(all_parts(), checkpoint_path());
  }

  /// The loop has saved its last step, unless it took none or the program left it with `break`.
  void save_at_finish() {
    // The weights are written again, and the program may have changed them since.
    if (run.step > 0 && run.step == last_saved_step) return prepare_to_save();
    if (phase == Phase::in_epoch && batch == loader.size()) {
      ++run.epochs;
      batch = 0;
      phase = Phase::outside;
    }
    save();
  }

  /// This runs between two steps, when the loop's body has done all that belongs to the first.
  void between_steps(bool is_between_epochs) {
    const int64_t every = flags.checkpoint_every;
    const bool is_due = every > 0 ? run.step / every > last_saved_step / every : is_between_epochs;
    // Several ranks must agree, and hear of each other's signals with the losses.
    if (flags.world.size() == 1 && InterruptWatch::caught() != 0) must_stop = true;
    weight_checks.after_step();
    if (is_due || must_stop || done()) {
      // After its last epoch a program may leave the model in eval mode, which more epochs must not inherit.
      if (!has_ended()) run.mode_changes = modes.changes();
      save();
    }
    if (!must_stop || done()) return;
    // A rank that left sooner would have the launcher end the one that is saving.
    flags.world.barrier();
    // The run's own folder may be one of several under --out.
    const std::string way_on = log ? how_to_resume(flags.out.empty() ? options.folder : flags.out) : "";
    throw Interrupted(fmt::format("stopped after step {}, with a checkpoint{}", run.step, way_on),
                      InterruptWatch::caught() != 0 ? InterruptWatch::caught() : SIGTERM);
  }

  bool next_epoch() {
    position.reset();
    if (phase == Phase::in_epoch) {
      catch_up(0);
      ++run.epochs;
      batch = 0;
      between_steps(true);
    }
    phase = done() ? Phase::outside : Phase::in_epoch;
    if (!done() && batch == 0) run.epoch_losses.clear();
    if (!watch) watch.emplace();
    return !done();
  }

  std::optional<data::Batch> next_batch() {
    if (phase != Phase::in_epoch)
      fail(op, "batches() needs an epoch; call it inside `while (run.next_epoch())`");
    // The last batch's checkpoint waits for what the program does at the end of the epoch.
    if (batch == loader.size()) return std::nullopt;
    if (position) {
      between_steps(false);
      if (done()) {
        phase = Phase::cut_short;
        return std::nullopt;
      }
    }
    if (profile) profile->begin_step();
    const trace::Span span("wait for the loader");
    if (position) {
      ++*position;
    } else {
      loader.set_epoch(run.epochs, batch);
      position = loader.begin();
    }
    data::Batch next = **position;
    ++batch;
    loss_log() = {};
    has_class_indices = has_hidden_class_indices || holds_class_indices(next, 1);
    const int64_t samples = next.size() > 0 && next[0].dim() > 0 ? next[0].size(0) : 0;
    under_way = {.step = run.step + 1,
                 .epoch = run.epochs + 1,
                 .lr = optimizer.lr(),
                 .samples = samples * flags.world.size()};
    if (!flags.dump_batches.empty()) dump(next);
    return next;
  }

  void dump(const data::Batch& tensors) const {
    StateDict numbered;
    for (const Tensor& tensor : tensors) numbered.set(std::to_string(numbered.size()), tensor);
    wick::save(numbered, flags.dump_batches /
                             fmt::format("step{}-rank{}.safetensors", run.step + 1, flags.world.rank()));
  }

  enum class Phase : uint8_t { outside, in_epoch, cut_short };

  Flags flags;
  RunOptions options;
  nn::Module& model;
  optim::Optimizer& optimizer;
  data::Loader loader;
  RunState run;
  optim::WholeState optimizer_state;
  std::vector<CheckpointPart> parts;
  ModelModes modes;
  WeightChecks weight_checks;
  std::optional<FolderLock> lock;
  std::optional<RunLog> log;
  std::optional<LossQueue> queue;
  std::optional<InterruptWatch> watch;
  std::optional<Profile> profile;
  std::optional<report::Results> results;
  /// The step of the weights that load_best() gave the model.
  std::optional<int64_t> loaded_best_step;

  Phase phase = Phase::outside;
  /// Batches of this epoch that have been handed out.
  int64_t batch = 0;
  std::optional<data::Loader::Iterator> position;
  std::optional<StepRecord> under_way;
  int64_t last_saved_step = 0;
  bool must_stop = false;
  bool has_class_indices = false;
  bool has_hidden_class_indices = false;
  bool has_taken_a_step = false;
};

void Run::Batches::operator++() {
  // The last batch is freed first, so that the next can have its memory.
  batch_.reset();
  batch_ = run_->state_->next_batch();
}

Run::Run(const Flags& flags, nn::Module& model, optim::Optimizer& optimizer, const data::Loader& batches,
         RunOptions options)
    : state_(std::make_unique<State>(flags, model, optimizer, batches, std::move(options))) {}

Run::~Run() {
  if (!state_->log) return;
  // A loop that was left early, or by an exception, still gets its steps written.
  try {
    while (const std::optional<EndedStep> ended = state_->queue->take(0)) state_->log->add(ended->record);
    state_->log->flush();
  } catch (const std::exception& error) {
    if (std::uncaught_exceptions() == 0) std::cerr << error.what() << '\n';
  }
}

bool Run::next_epoch() { return state_->next_epoch(); }

void Run::record_step(const Tensor& loss) {
  State& state = *state_;
  if (!state.under_way) fail(op, "got a loss without a batch; call record_step once for each of batches()");
  check_floating(op, {"loss", loss});
  if (loss.numel() != 1) fail(op, "loss {} has {} elements, but must have 1", loss.shape(), loss.numel());
  state.queue->add(*std::exchange(state.under_way, std::nullopt), loss, InterruptWatch::caught() != 0);
  ++state.run.step;
  state.loaded_best_step.reset();
  if (!state.has_taken_a_step || state.batch == 1) state.note_task_and_modes();
  state.has_taken_a_step = true;
  if (state.profile) state.profile->end_step();
  state.catch_up(LossQueue::lag);
}

void Run::record_test(const Evaluation& evaluation) {
  State& state = *state_;
  state.catch_up(0);
  check_same_meaning(evaluation, state.run);
  if (state.log) {
    state.log->add(TestRecord{step(), evaluation.loss, evaluation.accuracy, evaluation.samples,
                              evaluation.balanced_accuracy, evaluation.mean_average_precision});
  }
  if (!std::isfinite(evaluation.loss))
    throw Diverged(fmt::format("the test loss after step {} is {}", step(), printable(evaluation.loss)));
  state.run.confusion = evaluation.confusion;
  const std::string map =
      evaluation.is_multilabel ? fmt::format("  mAP {:.2f}%", 100 * evaluation.mean_average_precision) : "";
  print(fmt::format("test  loss {:.4f}  accuracy {:.2f}%{}  on {} samples", evaluation.loss,
                    100 * evaluation.accuracy, map, evaluation.samples));
}

void Run::record_mistakes(nn::Layer& model, const data::Dataset& scored, const Evaluation& evaluation) {
  State& state = *state_;
  check_same_meaning(evaluation, state.run);
  if (!state.is_leader()) return;
  state.results = {evaluation, report::draw_thumbnails(model, scored, evaluation),
                   state.loaded_best_step ? "best weights, step " + with_commas(*state.loaded_best_step)
                                          : "at step " + with_commas(step())};
}

void Run::record_scalar(std::string_view tag, double value) {
  if (tag.empty()) fail(op, "a scalar's tag is empty, but must name it, such as \"val/mae\"");
  if (state_->log) state_->log->add(ScalarRecord{step(), std::string(tag), value});
}

void Run::keep_best(double score) {
  State& state = *state_;
  state.prepare_to_save();
  if (!state.is_leader() || !std::isfinite(score)) return;
  const std::optional<TrainedModel> best = state.best();
  // Of equal scores the later wins, as those weights have trained for longer.
  if (!best || score >= best->score.value_or(score)) state.write_weights(state.best_path(), score);
}

int64_t Run::load_best() {
  State& state = *state_;
  state.save_at_finish();
  const std::optional<TrainedModel> best = state.is_leader() ? state.best() : std::nullopt;
  const dist::World& world = state.flags.world;
  const StateDict weights = dist::broadcast_state(world, best ? load(best->path, {"."}) : StateDict());
  if (!weights.empty()) state.model.load_state_dict(weights);
  if (best) state.loaded_best_step = best->record.step;
  return dist::reduce_over_ranks(world, {best ? best->record.step : 0}, dist::ReduceOp::max).front();
}

void Run::save_weights(const std::filesystem::path& path) {
  state_->prepare_to_save();
  if (state_->is_leader()) state_->write_weights(path);
}

void Run::stop() { state_->run.is_stopped = true; }

void Run::finish() {
  State& state = *state_;
  state.save_at_finish();
  if (state.log) {
    state.log->flush();
    state.write_weights(folder() / weights_name, std::nullopt, mark_of_best(folder()));
    report::write(folder(), first_line(state.flags, state.samples()), state.run, state.results);
  }
  if (state.profile) print(state.profile->table());
  // This also keeps the other ranks until rank 0 has written its files.
  const auto signal =
      dist::gather_from_ranks(state.flags.world, full({}, InterruptWatch::caught())).max().item<int>();
  const bool was_watching = state.watch.has_value();
  state.watch.reset();
  if (was_watching && signal != 0) throw Interrupted("stopped, with all results written", signal);
}

int64_t Run::step() const { return state_->run.step; }

int64_t Run::epoch() const { return state_->run.epochs + (state_->rests_between_epochs() ? 0 : 1); }

bool Run::epoch_is_complete() const {
  return state_->rests_between_epochs() ? epoch() > 0 : state_->batch == state_->loader.size();
}

double Run::epoch_loss() {
  state_->catch_up(0);
  return mean(state_->run.epoch_losses);
}

const std::filesystem::path& Run::folder() const { return state_->options.folder; }

void Run::print(const std::string& line) { state_->print(line); }

}  // namespace wick::training
