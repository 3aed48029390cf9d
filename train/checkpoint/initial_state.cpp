#include "wick/train/checkpoint/initial_state.h"

#include "wick/data/transforms/serialization.h"
#include "wick/train/checkpoint/resume.h"
#include "wick/train/checkpoint/stored_head.h"

namespace wick::training {
namespace {

Shape common_shape(const data::ImageSource& images) {
  const std::optional<Shape> first = images.labels().numel() > 0 ? images.shape(0) : std::nullopt;
  for (int64_t i = 1; first && i < images.labels().numel(); ++i) {
    if (images.shape(i) != first) return {};
  }
  return first.value_or(Shape());
}

}  // namespace

RunState initial_state(const Flags& flags, nn::Module& model, const optim::Optimizer& optimizer,
                       const data::Loader& loader, const RunOptions& options) {
  RunState state{.task = options.task,
                 .loader_seed = loader.options().seed,
                 .epoch_steps = loader.size(),
                 .threads = get_num_threads(),
                 .hyperparameters = hyperparameters_of(optimizer),
                 .settings = flags.settings,
                 .directory = std::filesystem::current_path(),
                 .model_name = options.model_name,
                 .head = describe_head(model),
                 .read_options = options.read_options};
  const data::Dataset& samples = options.source ? *options.source : loader.dataset();
  // Rank 0 keeps the checkpoint, and the others may have data of their own.
  if (flags.world.rank() == 0) state.samples = DatasetFingerprint::of(samples);
  const data::ImageDataset* images = images_of(samples);
  if (images != nullptr) {
    const data::ImageSource& source = data::ImageSource::of(*images);
    state.classes = source.classes();
    state.image_shape = common_shape(source);
    state.read_options = source.read_options();
  }
  if (options.preprocessing || images != nullptr)
    state.preprocessing = serialize(options.preprocessing ? *options.preprocessing : images->transform());
  const bool only_scores = flags.steps == 0 && !flags.resumes_checkpoint();
  if (!model.class_names().empty() && (only_scores || are_numbers(state.classes)))
    state.classes = model.class_names();
  if (!options.classes.empty()) state.classes = options.classes;
  return state;
}

}  // namespace wick::training
