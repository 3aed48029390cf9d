#include "wick/data/transforms/gpu_decode.h"

#include <zlib.h>

#include <atomic>

#include "wick/data/images/cuda/jpeg_decoder.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/images/jpeg.h"
#include "wick/data/images/pixel_lease.h"
#include "wick/data/transforms/cuda/resized_crop.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

constexpr char op[] = "Loader";
/// Each worker keeps room on the GPU for the largest photo that it has met.
constexpr int64_t most_pixels_for_a_gpu = int64_t{1} << 26;

bool is_jpeg(ImageFile& file) {
  const Signature* signature = signature_of(file.up_to(0, signature_bytes));
  return signature != nullptr && signature->format == &jpeg_format;
}

class GpuDecoder {
 public:
  GpuDecoder(const ImageSource& source, std::span<const Step> steps, std::shared_ptr<JpegDecoder> decoder)
      : source_(source), steps_(steps), decoder_(std::move(decoder)), vetted_(source.labels().numel()) {}

  void run(const BatchIndices& samples, int64_t begin, int64_t end, const PlaceImage& place) {
    decoder_->on_own_stream([&](const JpegDecoder::Decode& decode) {
      for (int64_t i = begin; i < end; ++i) {
        if (!make(samples, i, decode, place)) return;
      }
    });
  }

 private:
  struct Photo {
    std::string file;
    Size2d size;
    ResizedCrop resized_crop;
  };

  /// Returns false if the sample has no place.
  bool make(const BatchIndices& samples, int64_t i, const JpegDecoder::Decode& decode,
            const PlaceImage& place) {
    const int64_t index = samples.indices[i];
    {
      const OwnSequence sequence(samples.keys[i]);
      std::optional<Photo> photo = open(index);
      const Tensor stored = photo ? decode(std::move(photo->file), photo->size) : Tensor();
      if (stored.defined()) {
        const Tensor target = place(i, photo->resized_crop.output());
        if (target.defined()) photo->resized_crop.run(stored, target);
        return target.defined();
      }
    }
    // The sequence starts anew, so that the host draws the same parameters.
    const OwnSequence sequence(samples.keys[i]);
    const PixelLease lease;
    const Tensor stored = source_.image(index);
    const Tensor image = with_image_name(source_, index, [&] { return apply_steps(steps_, stored); });
    const Tensor target = place(i, ImageSpec::of(image));
    if (target.defined()) copy_into(target, image);
    return target.defined();
  }

  /// Returns nothing if the image is left to the host.
  std::optional<Photo> open(int64_t index) {
    try {
      ImageFile file(op, source_.name(index));
      if (!is_jpeg(file)) return std::nullopt;
      const ImageHeader header = read_image_header(file);
      const int orientation = source_.read_options().apply_exif_orientation ? header.orientation : 1;
      const PixelWalk walk = upright_walk(header.height, header.width, orientation);
      const Shape shape{3, walk.height, walk.width};
      const bool has_changed = source_.shape(index).value_or(shape) != shape;
      if (has_changed || header.height * header.width > most_pixels_for_a_gpu) return std::nullopt;
      const std::optional<ResizedCrop> resized_crop = ResizedCrop::choose(steps_, walk);
      if (!resized_crop || !is_vetted(index, file, header)) return std::nullopt;
      return Photo{std::string(file.whole()), {header.height, header.width}, *resized_crop};
    } catch (const Error&) {
      // The host meets the same fault, and its error names the file and the way out.
      return std::nullopt;
    }
  }

  /// nvJPEG does not promise to notice damage in the coded pixels, so libjpeg reads them first, once.
  bool is_vetted(int64_t index, ImageFile& file, const ImageHeader& header) {
    const std::string_view bytes = file.whole();
    const uint32_t checksum = crc32_z(0, unsigned_data(bytes), bytes.size()) | 1U;
    if (vetted_[index] != checksum && is_plain_jpeg(file, header)) vetted_[index] = checksum;
    return vetted_[index] == checksum;
  }

  const ImageSource& source_;
  std::span<const Step> steps_;
  std::shared_ptr<JpegDecoder> decoder_;
  /// For each file, the checksum with which it passed, or 0.
  std::vector<std::atomic<uint32_t>> vetted_;
};

}  // namespace

GpuDecode make_gpu_decode(const ImageSource& source, std::span<const Step> steps, Device device) {
  if (!source.decodes_at_each_use() || !ResizedCrop::might_take(steps)) return {};
  // Without JPEGs, it is cheaper to send each batch in one piece.
  if (!any_sampled_file(source.labels().numel(), [&](int64_t i) { return source.file(op, i); }, is_jpeg))
    return {};
  std::shared_ptr<JpegDecoder> decoder = JpegDecoder::of(device);
  if (!decoder) return {};
  return std::bind_front(&GpuDecoder::run, std::make_shared<GpuDecoder>(source, steps, std::move(decoder)));
}

}  // namespace wick::data
