// A command that was started, together with whatever it starts in turn. None of them outlives this object, or
// this process, however it dies.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "wick/base/descriptor.h"

namespace wick::dist {

struct Command {
  /// The first is the program, which is sought in PATH. No shell reads them.
  std::vector<std::string> words{};
  /// Variables that are set on top of this process's.
  std::map<std::string, std::string> environment{};
  /// A file to which its output and errors are added; by default they are this process's.
  std::filesystem::path output{};
};

struct ExitStatus {
  int code = 0;
  /// The signal that killed it, or 0.
  int signal = 0;

  /// The status as a shell reports it.
  int status() const { return signal != 0 ? 128 + signal : code; }
};

/// A text such as "exited with status 3".
std::string to_string(const ExitStatus& ending);

class Process {
 public:
  /// It gets a session of its own, so a terminal's signals reach it only through signal().
  explicit Process(const Command& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t id() const { return id_; }
  /// The signal also goes to the programs that the command started.
  void signal(int number) const;
  /// The exit status of the command itself, if it has ended.
  std::optional<ExitStatus> ending() const;
  /// Whether the programs that it started have ended too.
  bool is_gone() const;

 private:
  pid_t id_ = 0;
  /// The writing end of a pipe, whose other end all those programs inherit. Nothing is ever written.
  io::Descriptor parent_pipe_{-1};
};

}  // namespace wick::dist
