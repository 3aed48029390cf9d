// Showing how far a download is: a bar on a terminal, and a line now and then in a log.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

namespace wick::io {

class Progress {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Shows nothing before the first update.
  explicit Progress(const std::string& name, std::FILE* stream = stderr, Time now = Time::clock::now());
  /// Shows where it ended.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// These bytes came earlier, and do not count towards the speed.
  void start_at(int64_t bytes) { first_byte_ = bytes; }
  /// `total` is negative if it is not known.
  void update(int64_t bytes, int64_t total, Time now = Time::clock::now());

 private:
  void show();

  std::string name_;
  std::FILE* stream_;
  bool is_terminal_;
  Time start_;
  Time now_;
  Time next_show_;
  int64_t first_byte_ = 0;
  int64_t bytes_ = 0;
  int64_t total_ = -1;
  int64_t shown_bytes_ = 0;
};

}  // namespace wick::io
