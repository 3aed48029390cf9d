// A TensorBoard event file of scalars: Event protobufs, each framed as a TFRecord.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "wick/base/descriptor.h"

namespace wick::training {

/// Seconds since 1970.
double wall_time();

class TensorBoardFile {
 public:
  static constexpr std::string_view prefix = "events.out.tfevents.";

  /// Makes a new file, whose name sorts after those made before and ends in `suffix`. `op` opens the error
  /// messages.
  TensorBoardFile(std::string op, const std::filesystem::path& folder, std::string_view suffix);

  void add_scalar(std::string_view tag, double value, int64_t step, double time);
  /// Hands what was added to the system. If it throws, the next call goes on from the same byte.
  void write();
  /// Writes, and waits for the disk.
  void sync();

 private:
  [[noreturn]] void refuse() const;

  std::string op_;
  std::filesystem::path path_;
  io::Descriptor descriptor_;
  std::string unwritten_;
};

}  // namespace wick::training
