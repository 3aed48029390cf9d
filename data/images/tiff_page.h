// The samples of a TIFF file's first page, through libtiff, whatever their compression and arrangement.
#pragma once

#include <array>
#include <span>

#include "wick/data/images/file_stream.h"

struct tiff;

namespace wick::data {

struct TiffLayout {
  enum class Colours : uint8_t { grey, inverted_grey, palette, rgb, cmyk };

  int64_t height = 0;
  int64_t width = 0;
  int orientation = 1;
  Colours colours = Colours::grey;
  /// From 1 to 16.
  int bits = 0;
  /// The samples in a pixel. Alpha is the last.
  int channels = 0;
  bool has_alpha = false;
  bool is_premultiplied = false;
  /// Red, green and blue, with a 16-bit value for each index. They last as long as the page.
  std::array<const uint16_t*, 3> palette{};
};

class TiffPage {
 public:
  /// Takes the pixels from (y, x) to the right, with each one's samples side by side.
  using Visit = std::function<void(int64_t y, int64_t x, std::span<const uint16_t> samples)>;

  /// Refuses a file that is cut short, or whose samples are not an image's.
  explicit TiffPage(ImageFile& file);

  const TiffLayout& layout() const { return layout_; }
  /// Visits every pixel once.
  void read(const Visit& visit);

 private:
  /// It is 0 if the file lacks the tag, and the format has no default.
  template <class T>
  T field(uint32_t tag) const;
  void open();
  void read_colours();
  [[noreturn]] void refuse_as_damaged() const;

  FileStream stream_;
  std::array<char, 200> message_{};
  std::unique_ptr<tiff, void (*)(tiff*)> tiff_;
  TiffLayout layout_;
};

}  // namespace wick::data
