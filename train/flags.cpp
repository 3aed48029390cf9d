#include "wick/train/flags.h"

#include "wick/fetch/hub.h"
#include "wick/nn/class_names.h"
#include "wick/nn/models/model_access.h"
#include "wick/nn/models/settings.h"
#include "wick/nn/weights_file.h"
#include "wick/tensor/check.h"
#include "wick/train/checkpoint/stored_head.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/quirks.h"

namespace wick::training {

std::string to_string(Precision precision) {
  switch (precision) {
    case Precision::tf32: return "tf32";
    case Precision::bf16: return "bf16";
    case Precision::fp64: return "fp64";
    default: return "fp32";
  }
}

bool Flags::resumes_checkpoint() const { return stored && stored->state; }

data::LoaderOptions Flags::loader_options() const {
  return {.batch_size = batch_size,
          .shuffle = shuffle,
          .seed = seed,
          .shard = world.shard(),
          .device = device(),
          .dtype = dtype(),
          .num_workers = workers};
}

void Flags::place(nn::Module& model) const {
  model.to(dtype());
  model.to(device());
  // The file that a run started from may be gone by the time that it resumes.
  if (init.empty() || (resumes_checkpoint() && !std::filesystem::exists(init))) return;
  const std::filesystem::path file = nn::weights_file("--init", io::local_file("load", init));
  model.load_state_dict(nn::load_weights("--init", file, model.state_dict()));
  if (nn::models::Model* const net = find_model(model)) {
    if (const auto stored_with_it = nn::models::stored_settings(file)) apply_settings(*net, *stored_with_it);
    const bool is_inception = net->image_size() != 0 && !net->auxiliary_heads().empty();
    if (is_inception && !resumes_checkpoint() && !nn::models::ModelAccess::knows_transform_input(*net)) {
      fail("--init",
           "{} does not tell whether it needs transform_input; call set_transform_input first "
           "(--transform-input on or off)",
           init.string());
    }
  }
  if (!resumes_checkpoint()) check_same_quirks(*this, file);
  // Weights that will not be trained keep the meaning that they came with.
  if (steps == 0) model.set_class_names(nn::stored_class_names(file));
}

}  // namespace wick::training
