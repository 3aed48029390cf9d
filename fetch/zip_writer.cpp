// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.
#include "wick/fetch/zip_writer.h"

#include "wick/base/checksum.h"
#include "wick/base/input_file.h"

namespace wick::io {
namespace {

constexpr uint64_t alignment = 64;
constexpr uint16_t zip64_version = 45;
constexpr uint16_t utf8_names = 1U << 11U;
constexpr uint16_t zip64_field = 1;
/// The tag that PyTorch gives its padding.
constexpr uint16_t padding_field = 0x4246;
/// The earliest date, 1 January 1980, so that equal tensors give equal files.
constexpr uint16_t date = 0x21;
/// This stands in for a number that the 64-bit record has.
constexpr uint32_t elsewhere = UINT32_MAX;
constexpr uint16_t zero = 0;

}  // namespace

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> pieces) {
  // Readers end a name at a zero, and turn backslashes into slashes.
  if (name.size() > UINT16_MAX || name.find_first_of(std::string_view("\0\\", 2)) != std::string::npos)
    file_.refuse(fmt::format("a zip archive cannot have the name {}; use safetensors", quote(name)));
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (const std::string_view piece : pieces) {
    size += piece.size();
    checksum = crc32_of(piece, checksum);
  }
  // No compression, and the time 00:00.
  const std::string shared = packed(zip64_version, utf8_names, zero, zero, date, checksum, elsewhere,
                                    elsewhere, static_cast<uint16_t>(name.size()));

  const std::string place = packed(zip64_field, uint16_t{24}, size, size, offset_);
  // No comment and no attributes, on disk 0.
  directory_ += "PK\x01\x02" + packed(zip64_version) + shared +
                packed(static_cast<uint16_t>(place.size()), zero, zero, zero, uint32_t{0}, elsewhere) + name +
                place;
  ++count_;

  std::string extra = packed(zip64_field, uint16_t{16}, size, size, padding_field);
  const std::string start = "PK\x03\x04" + shared;
  const uint64_t end = offset_ + start.size() + name.size() + extra.size() + 2 * sizeof(uint16_t);
  const auto padding = static_cast<uint16_t>(-end % alignment);
  extra += packed(padding) + std::string(padding, '\0');
  write(start + packed(static_cast<uint16_t>(extra.size())) + name + extra);
  for (const std::string_view piece : pieces) write(piece);
}

void ZipWriter::finish() {
  // Readers know an empty archive only by its last record, alone.
  if (count_ == 0) return write("PK\x05\x06" + std::string(18, '\0'));
  const uint64_t start = offset_;
  write(directory_);
  const uint64_t end = offset_;
  write("PK\x06\x06" + packed(uint64_t{44}, zip64_version, zip64_version, uint32_t{0}, uint32_t{0}, count_,
                              count_, end - start, start));
  write("PK\x06\x07" + packed(uint32_t{0}, end, uint32_t{1}));
  write("PK\x05\x06" +
        packed(zero, zero, uint16_t{UINT16_MAX}, uint16_t{UINT16_MAX}, elsewhere, elsewhere, zero));
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes.data(), std::ssize(bytes));
  offset_ += bytes.size();
}

}  // namespace wick::io
