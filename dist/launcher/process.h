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
  /// Set on top of this process's variables.
  std::map<std::string, std::string> environment{};
  /// A file to which its output and errors are added; by default they are this process's.
  std::filesystem::path output{};
};

struct ExitStatus {
  int code = 0;
  /// The one that killed it, or 0.
  int signal = 0;

  /// As a shell reports it.
  int status() const { return signal != 0 ? 128 + signal : code; }
};

/// Such as "exited with status 3".
std::string to_string(const ExitStatus& ending);

class Process {
 public:
  /// It gets a session of its own, so a terminal's signals reach it only through signal().
  explicit Process(const Command& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t id() const { return id_; }
  /// Also to the programs that it started.
  void signal(int number) const;
  /// Of the command itself, if it has ended.
  std::optional<ExitStatus> ending() const;
  /// Whether the programs that it started have ended too.
  bool is_gone() const;

 private:
  pid_t id_ = 0;
  /// The writing end of a pipe, whose other end all those programs inherit. Nothing is ever written.
  io::Descriptor parent_pipe_{-1};
};

}  // namespace wick::dist
