#include "wick/train/checkpoint/resume.h"

#include <algorithm>
#include <array>

#include "wick/data/images/decode.h"
#include "wick/dist/host_collectives.h"
#include "wick/optim/whole_state.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"
#include "wick/train/checkpoint/format_1_photos.h"
#include "wick/train/checkpoint/reading.h"

namespace wick::training {
namespace {

constexpr std::string_view inexact = "so the numbers will differ from those of an unbroken run";

/// A schedule has moved `value` away from `before`; it stays as far along.
double moved(double value, double before, double now) {
  if (before == now) return value;
  return value == before || before == 0 ? now : value * (now / before);
}

/// The checkpoint has overwritten the optimiser's settings. Where the program now asks for others, they win.
void apply_changes(optim::Optimizer& optimizer, const Tensor& before, const Tensor& now) {
  for (int64_t group = 0; group < std::min(before.size(0), now.size(0)); ++group) {
    const auto apply = [&](double& value, int64_t column) {
      value = moved(value, before.select(0, group).select(0, column).item(),
                    now.select(0, group).select(0, column).item());
    };
    optim::GroupSettings settings = optimizer.settings(group);
    apply(settings.lr, 0);
    if (settings.initial_lr) apply(*settings.initial_lr, 0);
    apply(settings.momentum, 1);
    apply(settings.weight_decay, 2);
    optimizer.set_settings(group, settings);
  }
}

std::vector<std::string> differences(const RunState& saved, const RunState& now, const dist::World& world) {
  // These change nothing in the steps, or are covered below.
  constexpr std::array<std::string_view, 14> harmless = {
      "--out",     "--overwrite", "--resume",  "--epochs", "--steps",    "--checkpoint-every", "--no-eval",
      "--workers", "--timeout",   "--threads", "--nproc",  "--download", "--dump-batches",     "--profile"};
  std::vector<std::string> lines;
  if (saved.rng_states.size(0) != world.size())
    lines.push_back(fmt::format("notice: the ranks were {} and are now {}, {}", saved.rng_states.size(0),
                                world.size(), inexact));
  if (world.device().is_cpu() && saved.threads != now.threads)
    lines.push_back(
        fmt::format("notice: the threads were {} and are now {}, {}", saved.threads, now.threads, inexact));
  for (const auto& [name, value] : now.settings) {
    const auto before =
        std::ranges::find(saved.settings, name, [](const auto& setting) { return setting.first; });
    if (before != saved.settings.end() && before->second != value && std::ranges::count(harmless, name) == 0)
      lines.push_back(fmt::format("notice: {} was \"{}\" and is now \"{}\"", name, before->second, value));
  }
  return lines;
}

/// Where an epoch has another number of steps, a count of them no longer tells how far along the run is.
void check_schedules(const StateDict& saved, const StateDict& now, int64_t epochs) {
  constexpr std::string_view position = "last_epoch";
  for (const auto& [key, steps] : saved) {
    if (!key.ends_with(position) || steps.item<int64_t>() <= epochs + 1) continue;
    const std::string outline = key.substr(0, key.size() - position.size()) + "outline";
    if (!saved.contains(outline) || !now.contains(outline)) continue;
    if (saved.at(outline).to_vector<int64_t>() != now.at(outline).to_vector<int64_t>()) {
      fail("--resume",
           "another --batch-size or number of ranks changes the length of a schedule that counts steps, so "
           "its rates would be wrong; go on with those that the run had");
    }
  }
}

void check_same_data(const RunState& saved, const RunState& now, const data::Dataset& dataset) {
  // A set of the program's own has no classes until the program names them.
  const bool has_names = !saved.classes.empty() && !now.classes.empty();
  // Format 1 could give Fashion-MNIST the names of digits.
  const bool had_digits = !saved.samples && saved.image_shape == Shape{1, 28, 28} &&
                          are_numbers(saved.classes) && saved.classes.size() == now.classes.size();
  if (has_names && saved.classes != now.classes && !had_digits)
    fail("--resume", "the run was trained on other classes than the data now has; start a new run");
  if (!now.samples) return;
  if (!saved.samples) return check_format_1_split(*now.samples, dataset);
  saved.samples->check_unchanged(*now.samples, dataset);
}

/// A run must go on with the pixels that it began with.
void check_same_reading(const RunState& saved, const RunState& now, const data::Dataset& dataset) {
  const data::ImageDataset* images = images_of(dataset);
  if (!saved.read_options || !now.read_options || images == nullptr) return;
  const data::ImageSource& source = data::ImageSource::of(*images);
  const data::ReadImageOptions& began = *saved.read_options;
  if (source.all_images().defined() || began == *now.read_options) return;
  for (int64_t i = 0; i < images->size(); ++i) {
    data::ImageFile file = source.file("--resume", i);
    if (data::is_read_alike(file, began, *now.read_options)) continue;
    fail("--resume",
         "{} would get other pixels than the run began with; give the ImageFolder .apply_exif_orientation = "
         "{}, .drop_alpha = {}, .white_level = {}",
         source.name(i), began.apply_exif_orientation, began.drop_alpha,
         began.white_level.value_or(data::full_white_level));
  }
}

/// Format 1 kept a schedule only in a part of its own, which the program need no longer name.
void adopt_schedule(const StateDict& checkpoint, const std::vector<CheckpointPart>& parts,
                    optim::Optimizer& optimizer) {
  std::vector<std::string> schedules;
  for (const auto& [key, tensor] : checkpoint) {
    const std::string name = key.substr(0, key.find('.'));
    if (key == name + ".last_epoch" && checkpoint.contains(name + ".initial_lr") &&
        !checkpoint.contains(name + ".outline"))
      schedules.push_back(name);
  }
  for (const std::string& name : schedules) {
    if (std::ranges::count(parts, name, &CheckpointPart::name) > 0) continue;
    if (schedules.size() == 1 && optim::WholeState(optimizer).adopt_schedule(part_of(checkpoint, name)))
      continue;
    fail("--resume",
         "the checkpoint has a schedule \"{}\", but does not tell which one that is; name it in also_save",
         name);
  }
}

}  // namespace

Tensor hyperparameters_of(const optim::Optimizer& optimizer) {
  std::vector<double> values;
  for (int64_t group = 0; group < optimizer.group_count(); ++group) {
    const optim::GroupSettings settings = optimizer.settings(group);
    values.insert(values.end(),
                  {settings.initial_lr.value_or(settings.lr), settings.momentum, settings.weight_decay});
  }
  return tensor(values).reshape({optimizer.group_count(), 3});
}

std::vector<std::string> resume(const std::filesystem::path& path, const dist::World& world,
                                const std::vector<CheckpointPart>& parts, optim::Optimizer& optimizer,
                                const data::Dataset& dataset, RunState& state) {
  const bool reads = world.rank() == 0 && std::filesystem::exists(path);
  const StateDict checkpoint = dist::broadcast_state(world, reads ? read_checkpoint(path) : StateDict());
  if (checkpoint.empty()) return {"there is no checkpoint yet, so the run starts afresh"};

  RunState saved;
  load_parts({{"run", saved}}, checkpoint, path);
  check_same_data(saved, state, dataset);
  check_same_reading(saved, state, dataset);
  if (saved.epoch_steps != 0 && saved.epoch_steps != state.epoch_steps)
    check_schedules(part_of(checkpoint, "optimizer"), optim::WholeState(optimizer).state_dict(),
                    saved.epochs);
  load_parts(parts, checkpoint, path);
  adopt_schedule(checkpoint, parts, optimizer);
  apply_changes(optimizer, saved.hyperparameters, state.hyperparameters);
  set_rng_state(saved.rng_states.select(0, world.rank() % saved.rng_states.size(0)));
  std::vector<std::string> lines = differences(saved, state, world);
  if (saved.is_stopped)
    lines.emplace_back("notice: the program ended this run early, so it takes no more steps");
  lines.insert(lines.begin(), fmt::format("resuming after step {}", saved.step));

  saved.threads = state.threads;
  saved.hyperparameters = state.hyperparameters;
  saved.settings = state.settings;
  saved.model_name = state.model_name;
  saved.head = state.head;
  saved.preprocessing = state.preprocessing;
  saved.image_shape = state.image_shape;
  saved.read_options = state.read_options;
  saved.epoch_steps = state.epoch_steps;
  saved.directory = state.directory;
  saved.samples = state.samples;
  if (!state.classes.empty()) saved.classes = state.classes;
  if (state.task) saved.task = state.task;
  state = std::move(saved);
  return lines;
}

}  // namespace wick::training
