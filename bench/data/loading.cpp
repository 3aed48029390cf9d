// Wick's side of loading.py, and the GPU bundle's timing of the decoders. It prints each measurement as JSON.
#include <sys/resource.h>
#include <wick/wick.h>

#include <chrono>
#include <iostream>

using namespace wick;

namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

/// Whole epochs for two seconds, after one that warms up.
void measure_loading(const data::ImageDataset& images, int64_t batch_size) {
  data::Loader loader(images, {.batch_size = batch_size, .shuffle = true});
  const auto epoch = [&] {
    int64_t count = 0;
    for (auto [x, y] : loader) count += x.size(0);
    return count;
  };
  epoch();
  const double start = now();
  int64_t count = 0;
  while (now() < start + 2) count += epoch();
  std::cout << R"({"rate": )" << static_cast<double>(count) / (now() - start) << "}\n";
}

/// Two epochs with each decoder. In its first, the GPU's also has libjpeg check each file.
void measure_decoding(const std::filesystem::path& root) {
  using namespace data;
  const Device device = is_available(Device::cuda()) ? Device::cuda() : Device::cpu();
  const ImageFolder photos(
      root, {.transform = Compose({RandomResizedCrop(224), RandomHorizontalFlip(), ToTensor()})});
  for (const bool on_gpu : {false, true}) {
    Loader loader(photos, {.batch_size = 64, .shuffle = true, .device = device, .decode_on_gpu = on_gpu});
    for (const int epoch : {1, 2}) {
      const double start = now();
      int64_t count = 0;
      for (auto [x, y] : loader) count += x.size(0);
      synchronize(device);
      std::cout << R"({"decode_on_gpu": )" << std::boolalpha << on_gpu << R"(, "epoch": )" << epoch
                << R"(, "rate": )" << static_cast<double>(count) / (now() - start) << "}\n"
                << std::flush;
    }
  }
}

/// Up to the first batch, so that the loader's own lists count too.
void measure_indexing(const std::filesystem::path& root, bool check_files) {
  const double start = now();
  data::Loader loader(data::ImageFolder(root, {.check_files = check_files}), {.shuffle = true});
  *loader.begin();
  std::cout << R"({"seconds": )" << now() - start << R"(, "peak_bytes": )" << peak_bytes() << "}\n";
}

void measure(const std::string& what, const std::filesystem::path& path) {
  using namespace data;
  if (what == "cifar") {
    const Compose augment({Pad(4), RandomCrop(32), RandomHorizontalFlip(), ToTensor(),
                           Normalize({0.485, 0.456, 0.406}, {0.229, 0.23, 0.225})});
    measure_loading(Cifar10(path, Split::train, {.transform = augment}), 512);
  } else if (what == "photos") {
    measure_loading(ImageFolder(path, {.transform = Compose({Grayscale(), ToTensor()})}), 32);
  } else if (what == "augment") {
    const Compose augment({RandomResizedCrop(224), RandomHorizontalFlip(), TrivialAugmentWide(), ToTensor(),
                           Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})});
    measure_loading(ImageFolder(path, {.transform = augment}), 32);
  } else if (what == "decoding") {
    measure_decoding(path);
  } else {
    measure_indexing(path, what == "index");
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3)
      throw Error("usage: wick-bench-loading cifar|photos|augment|decoding|index|index-unchecked PATH");
    measure(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
