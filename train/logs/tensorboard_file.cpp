#include "wick/train/logs/tensorboard_file.h"

#include <fcntl.h>
#include <protozero/pbf_writer.hpp>

#include <array>
#include <bit>
#include <chrono>
#include <random>

#include "wick/base/bytes.h"
#include "wick/base/utf8.h"
#include "wick/tensor/check.h"

namespace wick::training {
namespace {

/// TFRecord uses Castagnoli's polynomial, which zlib lacks.
constexpr std::array<uint32_t, 256> crc_table = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
    table[byte] = crc;
  }
  return table;
}();

uint32_t masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = (crc >> 8U) ^ crc_table[(crc ^ static_cast<uint8_t>(byte)) & 0xFFU];
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

// The fields' numbers are those of TensorBoard's event.proto and summary.proto.
enum EventField : uint8_t { event_wall_time = 1, event_step = 2, event_file_version = 3, event_summary = 5 };
enum SummaryField : uint8_t { summary_value = 1 };
enum ValueField : uint8_t { value_tag = 1, value_simple_value = 2 };

std::string framed(const std::string& event) {
  const std::string length = io::packed<uint64_t>(event.size());
  return length + io::packed(masked_crc32c(length)) + event + io::packed(masked_crc32c(event));
}

}  // namespace

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The random part keeps apart the writers of several machines.
TensorBoardFile::TensorBoardFile(std::string op, const std::filesystem::path& folder, std::string_view suffix)
    : op_(std::move(op)),
      path_(folder /
            fmt::format("{}{:017.6f}.{:08x}{}", prefix, wall_time(), std::random_device()(), suffix)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (!descriptor_.is_open()) refuse();
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(event_wall_time, wall_time());
  event.add_string(event_file_version, "brain.Event:2");
  unwritten_ = framed(bytes);
  write();
}

void TensorBoardFile::add_scalar(std::string_view tag, double value, int64_t step, double time) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(event_wall_time, time);
  event.add_int64(event_step, step);
  {
    // A nested message gets its length when its writer ends.
    protozero::pbf_writer summary(event, event_summary);
    protozero::pbf_writer scalar(summary, summary_value);
    // Protobuf's readers refuse a string that is not UTF-8.
    scalar.add_string(value_tag, io::as_utf8(tag));
    scalar.add_float(value_simple_value, static_cast<float>(value));
  }
  unwritten_ += framed(bytes);
}

void TensorBoardFile::write() {
  while (!unwritten_.empty()) {
    const ssize_t written = ::write(descriptor_.get(), unwritten_.data(), unwritten_.size());
    if (written < 0 && errno != EINTR) refuse();
    if (written > 0) unwritten_.erase(0, written);
  }
}

void TensorBoardFile::sync() {
  write();
  if (fsync(descriptor_.get()) != 0) refuse();
}

void TensorBoardFile::refuse() const {
  fail(op_, "cannot write {}: {}", path_.string(), io::system_reason());
}

}  // namespace wick::training
