// The file that CUDA_EMULATOR_LOG names, which tells what a whole program asks of the GPU. See README.md.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace emulator {

/// Appends a line, if there is such a file.
void log_event(std::string_view kind, std::string_view name = "", const std::vector<int64_t>& sizes = {});

}  // namespace emulator
