// Folders of photos through the emulator's nvJPEG, whose pixels are libjpeg's. So all must equal the CPU's.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>
#include <numeric>

#include "tests/cuda/gpu_test.h"
#include "tests/cuda/photos.h"
#include "tests/cuda_emulator/emulator.h"
#include "tests/cuda_emulator/nvjpeg/refusals.h"
#include "tests/data/images/samples.h"
#include "tests/support/files.h"
#include "wick/data/batch_maker.h"
#include "wick/data/images/cuda/jpeg_decoder.h"

namespace wick::test {
namespace {

using namespace data;

struct EmulatedJpeg : GpuTest {
  EmulatedJpeg() { cuda::settings() = {.conv_tf32 = false}; }
  ~EmulatedJpeg() override {
    // Misuse of nvJPEG while a loader is destroyed shows only here.
    EXPECT_NO_THROW(synchronize(gpu));
    emulator::refuse_jpegs({});
  }

  void add(const std::string& content) {
    write_file(dir / (files % 2 == 0 ? "a" : "b") / fmt::format("{:02}.jpg", files), content);
    ++files;
  }

  /// Every orientation, in as many sizes.
  void add_photos(int count = 8) {
    for (int i = 0; i < count; ++i)
      add(jpeg_of({.height = 21 + i * 7 % 23, .width = 22 + i * 11 % 29, .orientation = 1 + i % 8}));
  }

  ImageFolder folder(const Transform& transform) const { return ImageFolder(dir.path(), {transform}); }

  /// An epoch on the GPU must equal the CPU's, with this many files from nvJPEG.
  static void expect_cpus(const ImageFolder& set, int64_t decoded,
                          LoaderOptions options = {.batch_size = 4}) {
    SCOPED_TRACE(to_string(set.transform()));
    const Tensor wanted = images_of(Loader(set, options));
    options.device = gpu;
    const int64_t before = JpegDecoder::files_decoded();
    expect_same(images_of(Loader(set, options)), wanted);
    EXPECT_EQ(JpegDecoder::files_decoded() - before, decoded);
  }

  /// What the epoch throws.
  static std::string error_of(const Loader& loader) {
    try {
      images_of(loader);
    } catch (const Error& error) {
      return error.what();
    }
    return "nothing";
  }

  /// What a worker does for a batch of the first four images.
  static Tensor prepare(const BatchMaker& maker) {
    const std::vector<int64_t> indices{0, 1, 2, 3};
    const std::vector<RandomKey> keys(4);
    return maker.prepare({indices, keys}, cuda::empty_pinned)[0];
  }

  const Transform small = Resize({6, 6});
  emulator::Scope scope;
  TempDir dir;
  int files = 0;
};

TEST_F(EmulatedJpeg, AFolderTrainsWithTheCpusLosses) {
  add_photos();
  add(jpeg_of({.colours = Colours::grey}));
  add(jpeg_of({.is_progressive = true}));
  add(jpeg_of({.colours = Colours::cmyk}));
  add(deep_png({0, 9, 99, 200, 30, 60}));
  const ImageFolder set =
      folder(Compose({RandomResizedCrop(6), RandomHorizontalFlip(), ToTensor(), Normalize({0.5}, {0.25})}));
  const auto losses = [&](Device device) {
    manual_seed(1);
    nn::Sequential net(nn::Conv2d(3, 4, 3), nn::ReLU(), nn::Flatten(), nn::Linear(64, 2));
    net.to(device);
    optim::SGD sgd(net.parameters(), {.lr = 0.1});
    auto step = capture([&](const Tensor& x, const Tensor& y) {
      sgd.zero_grad();
      const Tensor loss = cross_entropy(net(x), y);
      loss.backward();
      sgd.step();
      return loss;
    });
    std::vector<int64_t> backwards(set.size());
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    Loader batches(Subset(set, backwards),
                   {.batch_size = 3, .shuffle = true, .device = device, .num_workers = 2});
    std::vector<Tensor> all;
    for (int epoch = 0; epoch < 2; ++epoch) {
      emulator::refuse_jpegs({.progressive = epoch == 1});
      for (auto [x, y] : batches) all.push_back(step(x, y).detach().clone());
    }
    return stack(all);
  };
  const int64_t before = JpegDecoder::files_decoded();
  expect_close(losses(gpu), losses(Device::cpu()));
  EXPECT_EQ(JpegDecoder::files_decoded() - before, 10 + 9);
  EXPECT_GT(emulator::counters().graph_launches, 0);
}

TEST_F(EmulatedJpeg, EachPipelineGivesTheCpusBytes) {
  add_photos();
  const Transform flip = RandomHorizontalFlip();
  const std::vector<std::vector<Transform>> pipelines = {
      {Resize(9), CenterCrop(7), ToTensor(), Normalize({0.4, 0.5, 0.6}, {0.2, 0.3, 0.4})},
      {RandomResizedCrop({5, 8}, {.interpolation = InterpolationMode::bicubic}), flip, ToTensor()},
      {Grayscale(), small, ToTensor(), Resize({8, 8})},
      {flip, RandomCrop(17), flip, Resize({23, 12}), flip, RandomCrop({9, 5}), flip, CenterCrop(4),
       Grayscale(3)},
      {RandomCrop({7, 9})}};
  for (const auto& steps : pipelines) expect_cpus(folder(Compose(steps)), 8);
  expect_cpus(ImageFolder(dir.path(), {.transform = small, .apply_exif_orientation = false}), 8);
  expect_cpus(folder(Compose({CenterCrop(9), ToTensor()})), 8, {.dtype = DType::bfloat16, .num_workers = 0});
}

TEST_F(EmulatedJpeg, TheHostMakesTheImagesThatTheKernelCannot) {
  add_photos(2);
  add(jpeg_of({.height = 8, .width = 30}));
  expect_cpus(folder(Compose({RandomHorizontalFlip(), CenterCrop(12)})), 2);
  add(jpeg_of({.height = 404, .width = 4}));
  expect_cpus(folder(small), 3);
}

TEST_F(EmulatedJpeg, TheHostMakesTheBatchesThatTheKernelsCannot) {
  add_photos(4);
  for (const Transform& transform :
       std::vector<Transform>{Compose({small, ColorJitter({.brightness = 0.5})}), Compose({Pad(1), small}),
                              Compose({Resize(9), small}), Resize({6, 6}, {InterpolationMode::nearest})}) {
    expect_cpus(folder(transform), 0);
  }
  // Only the first image shows that the fused kernel cannot shrink it.
  expect_cpus(folder(Compose({ToTensor(), small})), 1);
}

TEST_F(EmulatedJpeg, OtherKindsAndRefusedFilesJoinTheSameBatch) {
  add(jpeg_of({.is_progressive = true}));
  add(jpeg_of({.colours = Colours::grey}));
  add_photos(3);
  add(jpeg_of({.colours = Colours::rgb}));
  add(jpeg_of({.across = 3, .down = 1}));
  std::string stray_byte = jpeg_of({});
  add(stray_byte.insert(stray_byte.find("\xFF\xDB"), "?"));
  add(plain_image(7));
  const ImageFolder set = folder(Compose({RandomResizedCrop(6), RandomHorizontalFlip(), ToTensor()}));
  expect_cpus(set, 5, {.batch_size = 9});
  for (const char* call : {"nvjpegJpegStreamParse", "nvjpegDecodeJpegTransferToDevice"}) {
    emulator::fail_call(call, 2);
    expect_cpus(set, 4, {.batch_size = 9});
  }
  emulator::refuse_jpegs({.progressive = true, .grey = true});
  expect_cpus(set, 3, {.batch_size = 9});
}

TEST_F(EmulatedJpeg, ADamagedFileGetsTheCpusErrorEvenIfItWasSoundBefore) {
  add_photos(3);
  for (const bool is_progressive : {false, true}) {
    const std::string sound = jpeg_of({.is_progressive = is_progressive});
    const std::string cut = sound.substr(0, sound.size() - 20);
    const std::pair<std::string, std::string> cases[] = {
        {cut, "cut short"}, {cut + "\xFF\xD9", "damaged JPEG"}, {jpeg_of({.height = 30}), "has changed"}};
    for (const auto& [damaged, words] : cases) {
      write_file(dir / "b" / "last.jpg", sound);
      const ImageFolder set = folder(small);
      const Loader loader(set, {.batch_size = 4, .device = gpu});
      EXPECT_EQ(error_of(loader), "nothing");
      write_file(dir / "b" / "last.jpg", damaged);
      EXPECT_THAT(error_of(loader), testing::HasSubstr(words));
      EXPECT_EQ(error_of(loader), error_of(Loader(set)));
    }
  }
}

TEST_F(EmulatedJpeg, NoWrongByteGetsPastThatTheCpuWouldNotice) {
  const std::string sound = jpeg_of({.height = 20, .width = 20});
  add(sound);
  const ImageFolder set(dir.path(), {.transform = Resize({1, 1}), .check_files = false});
  const Loader on_cpu(set, {.num_workers = 0});
  const Loader on_gpu(set, {.device = gpu, .num_workers = 0});
  int refused = 0;
  for (size_t at = 0; at < sound.size(); at += 5) {
    std::string damaged = sound;
    damaged[at] = static_cast<char>(~damaged[at]);
    write_file(set.path(0), damaged);
    const std::string error = error_of(on_cpu);
    EXPECT_EQ(error_of(on_gpu), error) << at;
    refused += error.find("Corrupt JPEG data") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
}

TEST_F(EmulatedJpeg, SizesThatShowLateGetTheCpusError) {
  add_photos(4);
  for (const Transform& transform : std::vector<Transform>{ToTensor(), RandomCrop(22)}) {
    const ImageFolder set(dir.path(), {.transform = transform, .check_files = false});
    const std::string error = error_of(Loader(set, {.batch_size = 4, .device = gpu}));
    EXPECT_THAT(error, testing::HasSubstr("00.jpg"));
    EXPECT_EQ(error, error_of(Loader(set, {.batch_size = 4})));
  }
}

TEST_F(EmulatedJpeg, TheOptionACacheAndDeterminismKeepToTheCpusDecoder) {
  add_photos(4);
  expect_cpus(folder(small), 0, {.decode_on_gpu = false});
  expect_cpus(ImageFolder(dir.path(), {.transform = small, .cache_bytes = 1 << 20}), 0);
  const Loader made_before(folder(small), {.device = gpu});
  cuda::settings().deterministic = true;
  const int64_t before = JpegDecoder::files_decoded();
  images_of(made_before);
  EXPECT_EQ(JpegDecoder::files_decoded(), before);
  expect_cpus(folder(small), 0);
}

TEST_F(EmulatedJpeg, ALibraryThatDoesNotStartIsMentionedOnce) {
  add_photos(2);
  testing::internal::CaptureStderr();
  for (int i = 0; i < 2; ++i) {
    emulator::fail_call("nvjpegCreateExV2");
    expect_cpus(folder(small), 0);
  }
  EXPECT_THAT(lines_of(testing::internal::GetCapturedStderr()),
              testing::ElementsAre(testing::StartsWith("wick: the CPU will decode JPEG files. nvJPEG: ")));
}

TEST_F(EmulatedJpeg, MoreWorkersThanStreamsServeASecondGpu) {
  add_photos(40);
  const ImageFolder set = folder(small);
  expect_same(images_of(Loader(set, {.device = Device::cuda(1), .num_workers = 40})), images_of(Loader(set)));
}

TEST_F(EmulatedJpeg, AWorkerLeavesACaptureOnEverySideStreamAlone) {
  add_photos(4);
  const ImageFolder set = folder(small);
  const auto maker = image_batch_maker(set, {}, gpu, {});
  Tensor images;
  bool is_captured = false;
  auto step = capture([&](const Tensor& x) {
    const cuda::Stream own = cuda::Stream::current(gpu);
    std::vector<cuda::Stream> sides;
    for (int i = 0; i < 32; ++i) sides.emplace_back(gpu).wait_stream(own);
    if (is_captured) images = std::async(std::launch::async, [&] { return prepare(*maker); }).get();
    for (const cuda::Stream& side : sides) own.wait_stream(side);
    return x * 2;
  });
  const Tensor three = full({}, 3.0, {.device = gpu});
  step(three);
  is_captured = true;
  EXPECT_EQ(step(three).item(), 6);
  EXPECT_EQ(emulator::counters().graph_launches, 1);
  expect_same(images.to(Device::cpu()).to(DType::float32), images_of(Loader(set)));
}

/// These need work that runs late, and the cache.
struct LateJpeg : EmulatedJpeg {
  LateJpeg() { emulator::configure({.streams = emulator::StreamOrder::late}); }
};

TEST_F(LateJpeg, TheDecoderNeitherWaitsForTheStepNorTakesItsMemory) {
  add_photos(4);
  Tensor three = full({}, 3.0, {.device = gpu});
  synchronize(gpu);
  empty_cache(gpu);
  const Tensor six = three * 2;
  three = {};
  const cuda::Event step(cuda::Stream::current(gpu));
  prepare(*image_batch_maker(folder(small), {}, gpu, {}));
  EXPECT_FALSE(step.query());
  EXPECT_EQ(six.item(), 6);
}

TEST_F(LateJpeg, ABatchHoldsOneWholePhotoAtATimeAndTheLoaderFreesAll) {
  constexpr int side = 200;
  for (int i = 0; i < 16; ++i) add(jpeg_of({.height = side, .width = side}));
  const int64_t before = memory_stats(gpu).allocated;
  reset_peak_memory_stats(gpu);
  expect_cpus(folder(small), 16, {.batch_size = 16, .num_workers = 1});
  // The photo, and nvJPEG's buffer.
  EXPECT_LT(memory_stats(gpu).peak_allocated - before, 2.5 * side * side * 3);
  synchronize(gpu);
  empty_cache(gpu);
  EXPECT_EQ(memory_stats(gpu).allocated, before);
}

TEST_F(LateJpeg, ALackOfMemoryIsAnErrorAndNoRefusal) {
  add(jpeg_of({.height = 1000, .width = 1000}));
  const Loader loader(folder(small), {.device = gpu});
  empty_cache(gpu);
  emulator::configure({.capacity = memory_stats(gpu).reserved + (5 << 20)});
  EXPECT_THAT(error_of(loader), testing::HasSubstr("out of memory"));
  emulator::configure({});
  EXPECT_EQ(error_of(loader), "nothing");
}

}  // namespace
}  // namespace wick::test
