// A queue for more jobs than there are devices.
#pragma once

#include <functional>
#include <vector>

#include "wick/dist/launcher/process.h"
#include "wick/tensor/device.h"

namespace wick::training {

/// Runs each command as a job of `ranks` ranks, as many at once as the GPUs or the threads allow. `ended`
/// gets a command's index and its status, and returns whether to run it again. On a signal to stop it lets
/// the jobs save, and returns that signal; otherwise 0.
[[nodiscard]] int run_jobs(const std::vector<dist::Command>& commands, int64_t ranks, Device device,
                           const std::function<bool(size_t index, const dist::ExitStatus& ending)>& ended);

}  // namespace wick::training
