#include "wick/train/summary_writer.h"

#include "wick/base/file_lock.h"
#include "wick/train/logs/tensorboard_file.h"

namespace wick::training {

struct SummaryWriter::File : TensorBoardFile {
  using TensorBoardFile::TensorBoardFile;
};

SummaryWriter::SummaryWriter(const std::filesystem::path& folder) {
  constexpr const char* op = "SummaryWriter";
  io::make_folders(op, folder);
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
