// Whether weights were trained with a program's quirks, which decide the inputs that they expect.
#pragma once

#include "wick/tensor/io/metadata.h"
#include "wick/train/flags.h"

namespace wick::training {

/// The metadata for a run's weights, which is empty if the program has no quirks.
io::Metadata quirks_metadata(const Flags& flags);

/// Throws if `weights` are known to come from a run with the other setting.
void check_same_quirks(const Flags& flags, const std::filesystem::path& weights);

}  // namespace wick::training
