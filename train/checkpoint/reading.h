// The two halves of loading a checkpoint, between which rank 0 passes it to the others.
#pragma once

#include "wick/train/checkpoint.h"

namespace wick::training {

/// Every tensor, as "PART.NAME", after the version and the checksum have been checked.
StateDict read_checkpoint(const std::filesystem::path& path);
/// The tensors of one part, without its name; empty if there is no such part.
StateDict part_of(const StateDict& checkpoint, const std::string& part);
/// `path` is for the errors.
void load_parts(const std::vector<CheckpointPart>& parts, const StateDict& checkpoint,
                const std::filesystem::path& path);

/// Refuses names that a checkpoint could not tell apart.
void check_part_names(const std::vector<CheckpointPart>& parts);

}  // namespace wick::training
