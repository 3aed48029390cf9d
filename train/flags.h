// The values of the flags that every training program shares.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "wick/data/loader.h"
#include "wick/dist/world.h"
#include "wick/nn/module.h"

namespace wick::training {

enum class Precision : uint8_t {
  fp32,
  tf32,  ///< float32 with TF32 convolutions, on a GPU.
  bf16,  ///< float32 weights, with the forward pass under Autocast.
  fp64,  ///< On the CPU.
};

std::string to_string(Precision precision);

/// The flags whose defaults a program chooses.
struct Defaults {
  std::filesystem::path data = "data";
  int64_t epochs = 1;
  int64_t batch_size = 64;
  double lr = 1e-3;
  uint64_t seed = 0;
  bool shuffle = true;
  /// The steps between checkpoints; 0 saves a checkpoint after each epoch.
  int64_t checkpoint_every = 0;
};

/// Defaults that a program can pick only when it has seen its data or its model.
struct Choices {
  std::optional<int64_t> epochs{};
  std::optional<int64_t> batch_size{};
  std::optional<double> lr{};
  std::optional<Precision> precision{};
};

/// This type is known only to Wick.
struct StoredRun;

struct Flags : Defaults {
  /// The folder is empty if not given; see prepare_out().
  std::filesystem::path out{};
  bool overwrite = false;
  bool resume = false;
  /// The weights to start from; empty if not given.
  std::filesystem::path init{};
  /// Stops the run after this step, if the epochs last that long.
  std::optional<int64_t> steps{};
  /// The job that this process is a rank of, and its device.
  dist::World world = dist::World();
  Precision precision = Precision::fp32;
  bool deterministic = false;
  bool augment = true;
  bool eval = true;
  /// --keep-quirks makes this false.
  bool fix_quirks = true;
  bool download = false;
  std::optional<int64_t> workers{};
  /// Where a Run saves every batch that it hands out; empty if not given.
  std::filesystem::path dump_batches{};
  /// The name and value of every flag, the program's own among them, for the run's record.
  std::vector<std::pair<std::string, std::string>> settings{};
  /// Whether a Run prints its time by op, and writes a trace.
  bool profile = false;
  /// What --resume found in --out, if anything.
  std::shared_ptr<const StoredRun> stored{};
  /// A copy of ProgramOptions::has_quirks.
  bool has_quirks = false;

  Device device() const { return world.device(); }
  /// Whether a Run in --out will load a checkpoint, so that other weights need not be fetched.
  bool resumes_checkpoint() const;
  /// Takes each choice for which the command line, or the run that is resumed, gave no value. It needs
  /// ProgramOptions::chooses_defaults, and every rank must choose alike.
  void choose(const Choices& choices);
  /// The type of the weights and the inputs.
  DType dtype() const { return precision == Precision::fp64 ? DType::float64 : DType::float32; }
  /// The options for this rank's share of the data, in batches of `batch_size`.
  data::LoaderOptions loader_options() const;
  /// Gives `model` the type and the device, and the weights of --init. In a program that has quirks, it
  /// refuses weights that were trained under the other one of --keep-quirks and --fix-quirks.
  void place(nn::Module& model) const;
};

}  // namespace wick::training
