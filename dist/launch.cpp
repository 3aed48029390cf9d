#include "wick/dist/launch.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "wick/dist/launcher/environment.h"
#include "wick/dist/launcher/local_job.h"
#include "wick/dist/launcher/signal_queue.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

/// Does to the ranks what the terminal would have, had they been in the foreground.
class Relay {
 public:
  explicit Relay(LocalJob& job) : job_(job) {}

  void pass_on(int signal) {
    if (signal == SIGCHLD) return;
    if (signal == SIGUSR1 || signal == SIGUSR2) return job_.signal(signal);
    if (signal == SIGTSTP) {
      job_.signal(SIGSTOP);
      raise(SIGSTOP);
      return job_.signal(SIGCONT);
    }
    // One request can arrive twice, from the terminal and from a parent that forwards it. A later Ctrl-C is a
    // user who will not wait.
    job_.stop(signal == SIGINT && echoes_end_.has_passed() ? SIGKILL : signal);
    echoes_end_.shorten_to(Seconds(1));
  }

 private:
  LocalJob& job_;
  Deadline echoes_end_{Seconds::max()};
};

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
  SignalQueue signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGCHLD};
  LocalJob job({command}, options);
  Relay relay(job);
  while (!job.poll()) {
    if (const auto signal = signals.next(Seconds(0.1))) relay.pass_on(*signal);
  }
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
