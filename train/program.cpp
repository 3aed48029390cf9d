#include "wick/train/program.h"

#include <algorithm>
#include <iostream>

#include "wick/dist/launch.h"
#include "wick/ops/autocast.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/random.h"
#include "wick/train/command_line.h"
#include "wick/train/diverged.h"
#include "wick/train/run.h"

namespace wick::training {
namespace {

void run_rank(CommandLine line, std::string& name, const std::function<void(const Flags&)>& body) {
  Flags& flags = line.flags;
  flags.world = dist::init(line.init);
  if (flags.world.size() > 1) name += " rank " + std::to_string(flags.world.rank());
  flags.precision = line.precision.value_or(flags.device().is_cuda() ? Precision::tf32 : Precision::fp32);
  if (line.threads) set_num_threads(*line.threads);
  manual_seed(flags.seed);
  cuda::settings().conv_tf32 = flags.precision == Precision::tf32;
  cuda::settings().deterministic = flags.deterministic;
  const Autocast autocast(flags.precision == Precision::bf16);
  body(flags);
}

/// In one write, so that the lines of several ranks do not mix.
void print_error(const std::string& name, std::string message) {
  constexpr std::string_view list_item = "\n  ";
  for (size_t at = 0; (at = message.find(list_item, at)) != std::string::npos;)
    message.replace(at, list_item.size(), "; ");
  std::ranges::replace(message, '\n', ' ');
  std::cerr << name + ": " + message + "\n";
}

}  // namespace

int run_program(int argc, const char* const* argv, const ProgramOptions& options,
                const std::function<void(const Flags&)>& body) {
  std::string name = std::filesystem::path(argv[0]).filename().string();
  int failure_status = 2;
  try {
    const CommandLine line = parse_command_line(name, argc, argv, options);
    if (!line.help.empty()) {
      std::cout << line.help;
      return 0;
    }
    failure_status = 1;
    return dist::spawn(line.nproc, [&] { run_rank(line, name, body); });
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
