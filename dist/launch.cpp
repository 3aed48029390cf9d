#include "wick/dist/launch.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "wick/dist/launcher/local_job.h"
#include "wick/dist/launcher/signal_forwarder.h"
#include "wick/dist/rendezvous/environment.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

std::vector<std::string> own_command() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error || words.empty()) fail("spawn", "cannot find this program without /proc; use `wick launch`");
  words[0] = program.string();
  return words;
}

}  // namespace

int launch(const std::vector<std::string>& command, const LaunchOptions& options) {
  std::cout.flush();
  std::fflush(nullptr);
  SignalForwarder forwarder;
  LocalJob job({command}, options);
  while (!job.poll()) forwarder.forward({&job});
  const auto& failure = job.failure();
  if (!failure) return 0;
  std::cerr << fmt::format("{}: rank {} {}\n", program_invocation_short_name, failure->rank,
                           to_string(failure->ending));
  return failure->ending.status();
}

int spawn(int64_t nproc, const std::function<void()>& body) {
  if (nproc < 1) fail("spawn", "nproc is {}, but must be at least 1", nproc);
  if (nproc > 1 && !read_job_environment()) return launch(own_command(), {.nproc = nproc});
  body();
  return 0;
}

}  // namespace wick::dist
