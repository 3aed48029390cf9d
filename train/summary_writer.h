// Curves of your own for TensorBoard.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace wick::training {

class SummaryWriter {
 public:
  /// Makes the folder if need be, and a new event file in it. It may be the folder of a Run.
  explicit SummaryWriter(const std::filesystem::path& folder);
  ~SummaryWriter();
  SummaryWriter(SummaryWriter&&) noexcept;
  SummaryWriter& operator=(SummaryWriter&&) noexcept;

  /// The value is kept as float32. It is written at once, so a kill does not lose it.
  void add_scalar(std::string_view tag, double value, int64_t step);
  /// Waits until the disk has all values, and with it the other machines that share the folder.
  void flush();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace wick::training
