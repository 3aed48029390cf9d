// `wick info`: the devices and the libraries.
#include <iostream>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/ops/describe.h"
#include "wick/ops/version.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/error.h"
#include "wick/tensor/gpu.h"

namespace wick::cli {
namespace {

void print_gpu(int index) {
  try {
    print_row("GPU", describe(Device::cuda(index)));
  } catch (const Error& error) {
    print_row("GPU", to_string(Device::cuda(index)) + " cannot be used: " + error.what());
  }
}

}  // namespace

int info(args::Parser& parser) {
  parser.parse();
  print_row("Wick", version());
  print_row("CPU", describe(Device::cpu()));
  if (cuda::device_count() == 0) print_row("GPU", "none: " + cuda::why_no_devices());
  for (int index = 0; index < cuda::device_count(); ++index) print_gpu(index);
  std::cout << '\n' << describe_build();
  return 0;
}

}  // namespace wick::cli
