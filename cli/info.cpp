// `wick info`: the devices and the libraries.
#include <iostream>

#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/ops/describe.h"
#include "wick/ops/version.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/error.h"

namespace wick::cli {
namespace {

void print_gpu(int index) {
  try {
    print_row("GPU", describe(Device::cuda(index)));
  } catch (const Error& error) {
    const std::string why = reason(error);
    const std::string asked = " was asked for, but ";
    const size_t place = why.find(asked);
    print_row("GPU", place != std::string::npos ? "none: " + why.substr(place + asked.size())
                                                : to_string(Device::cuda(index)) + " cannot be used: " + why);
  }
}

}  // namespace

int info(args::Parser& parser) {
  parser.parse();
  print_row("Wick", version());
  print_row("CPU", describe(Device::cpu()));
  // Asking for the first tells why there is none.
  for (int index = 0; index == 0 || index < cuda::device_count(); ++index) print_gpu(index);
  std::cout << '\n' << describe_build();
  return 0;
}

}  // namespace wick::cli
