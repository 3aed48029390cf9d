#include "wick/train/preprocessing.h"

#include "wick/dist/host_collectives.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/settings.h"
#include "wick/nn/weights_file.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/checkpoint/stored_settings.h"
#include "wick/train/checkpoint/trained_model.h"

namespace wick::training {

using nn::models::Preprocessing;

namespace {

Preprocessing preprocessing_of(std::string_view name, const std::filesystem::path& weights) {
  const std::filesystem::path file = nn::weights_file("pretrained_config", weights);
  const std::optional<TrainedModel> trained =
      std::filesystem::is_regular_file(file) ? read_description(file) : std::nullopt;
  if (trained && !trained->record.model_name.empty() && trained->record.model_name != name)
    fail("--model", "it is {0}, but {1} holds a {2}; give --model {2}", name, weights.string(),
         trained->record.model_name);
  // A checkpoint of format 1 has its transform, but no settings for pretrained_config to read.
  for (const std::string& transform : io::checkpoint_texts(file, "run.preprocessing")) {
    const std::optional<Preprocessing> stored = preprocessing_in(transform);
    if (stored && stored->crop_size > 0) return *stored;
  }
  return nn::models::pretrained_config(name, weights).preprocessing;
}

void check_side(std::string_view name, int64_t side) {
  try {
    nn::models::info(name).check_size(side);
  } catch (const Error& error) {
    fail("--image-size", "{}", error.what());
  }
  if (side < 32 || side > 4096) fail("--image-size", "it must be from 32 to 4096");
}

Preprocessing that_of_the_weights(const Flags& flags, std::string_view name,
                                  const std::filesystem::path& pretrained) {
  if (flags.resumes_checkpoint()) {
    const std::optional<Preprocessing> stored = preprocessing_in(flags.stored->state->preprocessing);
    return stored && stored->crop_size > 0 ? *stored : nn::models::pretrained_config(name, {}).preprocessing;
  }
  nn::models::Settings found;
  {
    const dist::RankZeroFirst download(flags.world);
    if (flags.world.rank() == 0)
      found.preprocessing = preprocessing_of(name, flags.init.empty() ? pretrained : flags.init);
  }
  return nn::models::parse_settings(dist::broadcast_text(flags.world, to_json(found), 0))
      .preprocessing.value();
}

}  // namespace

data::Transform eval_transform(const Preprocessing& preprocessing) {
  const int64_t side = preprocessing.resize_size;
  const data::ResizeOptions filter{preprocessing.is_bicubic ? data::InterpolationMode::bicubic
                                                            : data::InterpolationMode::bilinear};
  std::vector<data::Transform> steps{preprocessing.keeps_proportions ? data::Resize(side, filter)
                                                                     : data::Resize({side, side}, filter)};
  if (preprocessing.keeps_proportions || side != preprocessing.crop_size)
    steps.push_back(data::CenterCrop(preprocessing.crop_size, {preprocessing.crop_rounds_down}));
  steps.push_back(data::ToTensor());
  if (!preprocessing.mean.empty()) steps.push_back(data::Normalize(preprocessing.mean, preprocessing.std));
  return data::Compose(steps);
}

Preprocessing starting_preprocessing(const Flags& flags, std::string_view name,
                                     const std::filesystem::path& pretrained, int64_t image_size) {
  // A bad size is refused before any download.
  if (image_size != 0) check_side(name, image_size);
  Preprocessing view = that_of_the_weights(flags, name, pretrained);
  if (image_size != 0) return view.at_size(image_size);
  check_side(name, view.crop_size);
  return view;
}

}  // namespace wick::training
