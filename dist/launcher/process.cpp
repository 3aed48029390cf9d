#include "wick/dist/launcher/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

/// Runs in the child of vfork(), so it only makes system calls. It returns only on a failure.
void exec_in_child(char* const* argv, char* const* envp, int parent_pipe, int output) {
  // The parent's handlers would run on the parent's memory.
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      std::signal(number, SIG_DFL);
  }
  if (setsid() < 0 || fcntl(parent_pipe, F_SETOWN, -getpid()) != 0 || fcntl(parent_pipe, F_SETFD, 0) != 0)
    return;
  if (output >= 0 && (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)) return;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(argv[0], argv, envp);
}

/// posix_spawn() would leave it to the parent to name the pipe's owner, and the parent might die first.
/// A failure's errno goes to `report`, since under qemu or valgrind the child shares no memory.
[[gnu::noinline]] pid_t start_child(char* const* argv, char* const* envp, int parent_pipe, int output,
                                    int report) {
  const pid_t id = vfork();
  if (id == 0) exec_in_child(argv, envp, parent_pipe, output);
  if (id <= 0) [[maybe_unused]]
    const ssize_t written = write(report, &errno, sizeof errno);
  if (id == 0) _exit(127);
  return id;
}

pid_t start(const Command& command, const io::Descriptor& parent_pipe) {
  const std::vector<std::string> environment = environment_with(command.environment);
  const std::vector<char*> argv = pointers_to(command.words);
  const std::vector<char*> envp = pointers_to(environment);
  const bool is_redirected = !command.output.empty();
  const io::Descriptor output(
      is_redirected ? open(command.output.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1);
  if (is_redirected && !output.is_open())
    fail("launch", "cannot write {}: {}", command.output.string(), io::system_reason());

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("launch", "cannot make a pipe: {}", io::system_reason());
  const io::Descriptor report(ends[0]);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t id = start_child(argv.data(), envp.data(), parent_pipe.get(), output.get(), ends[1]);
  close(ends[1]);
  int error = 0;
  if (read(report.get(), &error, sizeof error) > 0 && id > 0) waitpid(id, nullptr, 0);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) fail("launch", "cannot run \"{}\": {}", argv[0], std::generic_category().message(error));
  return id;
}

}  // namespace

std::string to_string(const ExitStatus& ending) {
  if (ending.signal == 0) return fmt::format("exited with status {}", ending.code);
  return fmt::format("was killed by signal {} ({})", ending.signal, strsignal(ending.signal));
}

Process::Process(const Command& command) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("launch", "cannot make a pipe: {}", io::system_reason());
  const io::Descriptor low_end(ends[0]);
  parent_pipe_ = io::Descriptor(ends[1]);
  // The copy lies above the numbers that scripts take for their own redirections.
  const io::Descriptor far_end(fcntl(low_end.get(), F_DUPFD_CLOEXEC, 100));
  // When the pipe's last writer goes, the kernel signals the owner of its reading end. Unlike
  // PR_SET_PDEATHSIG, that reaches a whole process group, and does not depend on the thread that started it.
  if (!far_end.is_open() || fcntl(far_end.get(), F_SETSIG, SIGKILL) != 0 ||
      fcntl(far_end.get(), F_SETFL, O_ASYNC) != 0)
    fail("launch", "cannot tie a rank to its launcher: {}", io::system_reason());
  id_ = start(command, far_end);
}

Process::~Process() {
  signal(SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Process::signal(int number) const { kill(-id_, number); }

std::optional<ExitStatus> Process::ending() const {
  siginfo_t info{};
  // It is left a zombie, so that its id cannot pass to a stranger whom signal() would hit.
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
    fail("launch", "cannot wait for process {}: {}", id_, io::system_reason());
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                    : ExitStatus{.signal = info.si_status};
}

bool Process::is_gone() const {
  pollfd no_readers{parent_pipe_.get(), 0, 0};
  return ending() && poll(&no_readers, 1, 0) > 0;
}

}  // namespace wick::dist
