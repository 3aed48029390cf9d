#include "wick/train/summary_writer.h"

#include "wick/tensor/check.h"
#include "wick/train/logs/tensorboard_file.h"

namespace wick::training {

struct SummaryWriter::File : TensorBoardFile {
  using TensorBoardFile::TensorBoardFile;
};

SummaryWriter::SummaryWriter(const std::filesystem::path& folder) {
  constexpr const char* op = "SummaryWriter";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(op, "cannot make the folder {}: {}", folder.string(), error.message());
  file_ = std::make_unique<File>(op, folder, "");
}

SummaryWriter::~SummaryWriter() = default;
SummaryWriter::SummaryWriter(SummaryWriter&&) noexcept = default;
SummaryWriter& SummaryWriter::operator=(SummaryWriter&&) noexcept = default;

void SummaryWriter::add_scalar(std::string_view tag, double value, int64_t step) {
  file_->add_scalar(tag, value, step, wall_time());
  file_->write();
}

void SummaryWriter::flush() { file_->sync(); }

}  // namespace wick::training
