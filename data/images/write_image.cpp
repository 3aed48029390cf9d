#include "wick/data/write_image.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <vector>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "wick/base/atomic_file.h"
#include "wick/data/images/encode_jpeg.h"
#include "wick/tensor/check.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "write_image";
/// The longest side that libpng writes or reads by default. A JPEG's is shorter, which libjpeg checks.
constexpr int64_t longest_side = 1'000'000;

struct Pixels {
  /// Row by row, with the channels of each pixel together.
  std::vector<uint8_t> values;
  uint32_t height;
  uint32_t width;
  bool is_grey;
};

Pixels checked_pixels(const Tensor& image) {
  check_defined(op, {"image", image});
  if (image.dtype() != DType::uint8) {
    fail(op,
         "image {} is {}, but uint8 is expected: bring its values into 0 to 255, and use to(DType::uint8)",
         image.shape(), image.dtype());
  }
  const Tensor planes = image.dim() == 2 ? view::unsqueeze(image, 0) : image;
  if (planes.dim() != 3 || (planes.size(0) != 1 && planes.size(0) != 3) || planes.numel() == 0 ||
      std::max(planes.size(1), planes.size(2)) > longest_side) {
    fail(op, "image is {}, but [3, H, W], [1, H, W] or [H, W] with sides from 1 to {} is expected",
         image.shape(), longest_side);
  }
  return {view::permute(planes, {1, 2, 0}).to_vector<uint8_t>(), static_cast<uint32_t>(planes.size(1)),
          static_cast<uint32_t>(planes.size(2)), planes.size(0) == 1};
}

void write_png(const Pixels& pixels, io::AtomicFile& file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = pixels.height;
  png.width = pixels.width;
  png.format = pixels.is_grey ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<uint8_t> bytes(size);
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.values.data(), 0, nullptr) == 0)
    file.refuse(fmt::format("libpng reports: {}", static_cast<const char*>(png.message)));
  file.write(bytes.data(), static_cast<int64_t>(size));
}

/// libjpeg reports errors by longjmp, so no function below bytes_of() has a local with a destructor.
class JpegEncoder {
 public:
  JpegEncoder() = default;
  ~JpegEncoder() {
    // libjpeg may have moved the buffer, and says where only when it is told that the file has ended.
    if (info_.dest != nullptr) info_.dest->term_destination(&info_);
    jpeg_destroy_compress(&info_);
    std::free(buffer_);
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;

  std::string bytes_of(Pixels& pixels, int quality) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<JpegEncoder*>(info->client_data)->exit_, 1);
    };
    info_.client_data = this;
    if (setjmp(exit_) != 0) {
      std::array<char, JMSG_LENGTH_MAX> message{};
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
      fail(op, "libjpeg reports: {}", message.data());
    }
    encode(pixels, quality);
    return {reinterpret_cast<const char*>(buffer_), size_};
  }

 private:
  void encode(Pixels& pixels, int quality) {
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &buffer_, &size_);
    info_.image_height = pixels.height;
    info_.image_width = pixels.width;
    info_.input_components = pixels.is_grey ? 1 : 3;
    info_.in_color_space = pixels.is_grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, quality, TRUE);
    jpeg_start_compress(&info_, TRUE);
    const size_t row_bytes = pixels.values.size() / pixels.height;
    while (info_.next_scanline < pixels.height) {
      JSAMPROW row = pixels.values.data() + info_.next_scanline * row_bytes;
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  unsigned char* buffer_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

std::string encode_jpeg(const Tensor& image, int quality) {
  Pixels pixels = checked_pixels(image);
  return JpegEncoder().bytes_of(pixels, quality);
}

void write_image(const Tensor& image, const std::filesystem::path& path, WriteImageOptions options) {
  std::string ending = path.extension().string();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (ending != ".png" && ending != ".jpg" && ending != ".jpeg")
    fail(op, "the name is \"{}\", but must end in .png, .jpg or .jpeg", path.string());
  if (options.quality < 1 || options.quality > 100)
    fail(op, "quality is {}, but 1 to 100 is expected", options.quality);
  Pixels pixels = checked_pixels(image);
  io::AtomicFile file(std::string(op), path);
  if (ending == ".png") {
    write_png(pixels, file);
  } else {
    const std::string bytes = JpegEncoder().bytes_of(pixels, static_cast<int>(options.quality));
    file.write(bytes.data(), std::ssize(bytes));
  }
  file.commit();
}

}  // namespace wick::data
