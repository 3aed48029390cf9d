#include "wick/train/program.h"

#include <algorithm>
#include <iostream>

#include "wick/base/utf8.h"
#include "wick/dist/host_collectives.h"
#include "wick/dist/launch.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/random.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/command_line.h"
#include "wick/train/diverged.h"
#include "wick/train/run.h"

namespace wick::training {
namespace {

dist::DeviceChoice choose_device(const CommandLine& line) {
  if (line.precision == Precision::fp64 && line.device == "cuda")
    fail("--precision", "fp64 needs the CPU, but the device is cuda; use --device cpu");
  const bool wants_gpu =
      line.device == "cuda" ||
      (line.device == "auto" && line.precision != Precision::fp64 && is_available(Device::cuda()));
  if (line.precision == Precision::tf32 && !wants_gpu)
    fail("--precision", "tf32 needs a GPU, but the device is cpu; use fp32 or bf16");
  if (wants_gpu) require_available(Device::cuda());
  return wants_gpu ? dist::DeviceChoice::cuda : dist::DeviceChoice::cpu;
}

/// It lasts until the Autocast of run_rank() ends.
void apply_precision(Precision precision) {
  cuda::settings().conv_tf32 = precision == Precision::tf32;
  // The program's own optimiser and metrics keep float32.
  autocast_mode() = precision == Precision::bf16 ? AutocastMode::forward_only : AutocastMode::off;
}

void run_rank(CommandLine line, const dist::World& world, const std::function<void(const Flags&)>& body) {
  Flags& flags = line.flags;
  flags.world = world;
  flags.precision = line.precision.value_or(flags.device().is_cuda() ? Precision::tf32 : Precision::fp32);
  if (line.threads) set_num_threads(*line.threads);
  manual_seed(flags.seed);
  cuda::settings().deterministic = flags.deterministic;
  const Autocast restores_the_mode(false);
  apply_precision(flags.precision);
  body(flags);
}

/// It makes one write, so that the lines of several ranks do not mix.
void print_error(const std::string& name, std::string message) {
  constexpr std::string_view list_item = "\n  ";
  for (size_t at = 0; (at = message.find(list_item, at)) != std::string::npos;)
    message.replace(at, list_item.size(), "; ");
  std::ranges::replace(message, '\n', ' ');
  std::cerr << io::printable(name + ": " + message) + "\n";
}

}  // namespace

void Flags::choose(const Choices& choices) {
  const auto take = [&]<class T>(const std::string& name, T& value, const std::optional<T>& choice) {
    const auto setting = std::ranges::find(settings, name, &Settings::value_type::first);
    if (!choice || setting == settings.end() || !setting->second.empty()) return;
    value = *choice;
    using fmt::to_string;
    using training::to_string;
    setting->second = to_string(value);
  };
  take("--epochs", epochs, choices.epochs);
  take("--batch-size", batch_size, choices.batch_size);
  take("--lr", lr, choices.lr);
  take("--precision", precision, choices.precision);
  if (choices.precision) apply_precision(precision);
}

int run_program(int argc, const char* const* argv, const ProgramOptions& options,
                const std::function<void(const Flags&)>& body) {
  std::string name = std::filesystem::path(argv[0]).filename().string();
  int failure_status = 2;
  try {
    const auto parse = [&, name](const StateDict& stored) {
      return parse_command_line(name, argc, argv, options, stored);
    };
    CommandLine line = parse({});
    if (!line.help.empty()) {
      std::cout << line.help;
      return 0;
    }
    failure_status = 1;
    const StateDict stored = line.flags.resume ? read_stored_run(line.flags.out) : StateDict();
    failure_status = 2;
    if (!stored.empty()) line = parse(stored);
    dist::InitOptions init;
    init.device = choose_device(line);
    init.timeout = line.timeout;
    failure_status = 1;
    return dist::spawn(line.nproc, [&] {
      const dist::World world = dist::init(init);
      if (world.size() > 1) name += " rank " + std::to_string(world.rank());
      // Another machine may not have the checkpoint.
      if (world.size() > 1 && line.flags.resume) line = parse(dist::broadcast_state(world, stored));
      run_rank(line, world, body);
    });
  } catch (const Interrupted& stop) {
    print_error(name, stop.what());
    return 128 + stop.signal();
  } catch (const Diverged& error) {
    print_error(name, error.what());
    return Diverged::status;
  } catch (const std::exception& error) {
    print_error(name, error.what());
    return failure_status;
  }
}

}  // namespace wick::training
