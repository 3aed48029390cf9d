// nvJPEG's pixels against libjpeg's, on any GPU.
#include <fmt/format.h>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda/photos.h"
#include "tests/support/files.h"
#include "wick/data/images/cuda/jpeg_decoder.h"
#include "wick/tensor/cuda/nvidia_library.h"

namespace wick::test {
namespace {

using namespace data;

struct GpuJpeg : GpuTest {
  void SetUp() override {
    cuda::settings().deterministic = false;
    try {
      cuda::find_function(cuda::NvidiaLibrary::nvjpeg, "nvjpegDestroy");
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// The set's images from the GPU, all of which nvJPEG must have decoded.
  static Tensor decoded(const ImageFolder& set, LoaderOptions options) {
    options.device = gpu;
    const int64_t before = JpegDecoder::files_decoded();
    Tensor images = images_of(Loader(set, options));
    EXPECT_EQ(JpegDecoder::files_decoded() - before, set.size()) << "nvJPEG was not used for every file";
    return images;
  }

  /// The two differ in how they round the inverse DCT, the chroma and the colours, by a level or two each. A
  /// wrong row, channel or turn is off by tens on average.
  static void compare(const std::string& name, const Tensor& got, const Tensor& wanted) {
    const Tensor distance = abs(got - wanted);
    const double largest = std::ranges::max(distance.to_vector<float>());
    const double average = distance.mean().item();
    fmt::print("nvJPEG against libjpeg, {}: the largest difference is {:.0f} of 255, and the mean {:.3f}\n",
               name, largest, average);
    EXPECT_LE(largest, 16) << name;
    EXPECT_LE(average, 1.5) << name;
  }

  /// Their sizes go up and down, so that buffers both grow and are reused.
  ImageFolder mixed_sizes() const {
    for (int i = 0; i < 12; ++i) {
      write_file(dir / "a" / fmt::format("{:02}.jpg", i),
                 jpeg_of({.height = 40 + i * 37 % 90, .width = 44 + i * 53 % 110, .orientation = 1 + i % 8}));
    }
    return ImageFolder(dir.path(), {.transform = Compose({RandomResizedCrop(16), RandomHorizontalFlip()})});
  }

  TempDir dir;
};

TEST_F(GpuJpeg, DecodesEachKindNearlyAsTheCpuDoes) {
  const std::pair<std::string, Photo> kinds[] = {{"420", {}},
                                                 {"422", {.down = 1}},
                                                 {"440", {.across = 1}},
                                                 {"444", {.across = 1, .down = 1}},
                                                 {"odd-sides", {.height = 75, .width = 101}},
                                                 {"grey", {.colours = Colours::grey}},
                                                 {"progressive", {.is_progressive = true}},
                                                 {"turned", {.orientation = 6}}};
  for (const auto& [name, photo] : kinds) {
    write_file(dir / name / "a" / "photo.jpg", jpeg_of(photo));
    const ImageFolder set(dir / name, {.transform = {}});
    compare(name, decoded(set, {}), images_of(Loader(set)));
  }
}

TEST_F(GpuJpeg, CropsAndResizesNearlyAsTheCpuDoes) {
  const ImageFolder set = mixed_sizes();
  compare("resized", decoded(set, {.batch_size = 4, .num_workers = 3}),
          images_of(Loader(set, {.batch_size = 4})));
}

TEST_F(GpuJpeg, RepeatsWhateverTheWorkersAndTheFilesBefore) {
  const ImageFolder set = mixed_sizes();
  const Tensor first = decoded(set, {.batch_size = 4, .num_workers = 3});
  expect_same(decoded(set, {.batch_size = 4, .num_workers = 0}), first);
  Loader resumed(set, {.batch_size = 4, .device = gpu});
  resumed.set_epoch(0, 2);
  expect_same(images_of(resumed), first.slice(0, 8, 12));
}

}  // namespace
}  // namespace wick::test
