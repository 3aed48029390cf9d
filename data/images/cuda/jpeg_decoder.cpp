#include "wick/data/images/cuda/jpeg_decoder.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "wick/data/images/cuda/nvjpeg_functions.h"
#include "wick/data/images/image_file.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/cuda/stream.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

constexpr char op[] = "nvJPEG";

std::atomic<int64_t> decoded = 0;
/// An exception cannot pass through nvJPEG, so that of a failed allocation waits here.
thread_local std::exception_ptr allocation_error;

void rethrow_allocation_error() {
  if (allocation_error) std::rethrow_exception(std::exchange(allocation_error, nullptr));
}

/// Whether a call for one file worked. A file can also cause a status that does not blame it, so the CPU
/// takes over after any failure. A broken GPU fails the next wait too.
bool accepted(nvjpegStatus_t status) {
  rethrow_allocation_error();
  static std::atomic<bool> has_warned = false;
  constexpr std::array ordinary{NVJPEG_STATUS_SUCCESS, NVJPEG_STATUS_BAD_JPEG,
                                NVJPEG_STATUS_JPEG_NOT_SUPPORTED, NVJPEG_STATUS_INCOMPLETE_BITSTREAM};
  if (std::ranges::count(ordinary, status) == 0 && !has_warned.exchange(true)) {
    std::fprintf(stderr,
                 "wick: nvJPEG reports the status %d. The CPU decodes each file for which it fails.\n",
                 static_cast<int>(status));
  }
  return status == NVJPEG_STATUS_SUCCESS;
}

void check(nvjpegStatus_t status, std::string_view call) {
  rethrow_allocation_error();
  if (status != NVJPEG_STATUS_SUCCESS) fail(op, "{} reports the status {}", call, static_cast<int>(status));
}

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};

/// One of nvJPEG's objects, whose address `create` takes last.
template <class Handle, auto destroy>
struct Owned : std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>> {
  template <class Create, class... Arguments>
  Owned(std::string_view call, Create create, Arguments... arguments) {
    Handle handle = nullptr;
    check(create(arguments..., &handle), call);
    this->reset(handle);
  }
};

/// Serves nvJPEG from Wick's caches, for the current stream. Its own allocator calls cudaFree whenever a
/// buffer grows, which waits for the training step.
class Memory {
 public:
  explicit Memory(Device device) : device_(device) {}

  nvjpegDevAllocatorV2_t on_device{acquire<false>, release, this};
  nvjpegPinnedAllocatorV2_t pinned{acquire<true>, release, this};

 private:
  template <bool is_pinned>
  static int acquire(void* context, void** data, size_t size, cudaStream_t /*stream*/) {
    Memory& memory = *static_cast<Memory*>(context);
    try {
      const Shape shape{std::max<int64_t>(static_cast<int64_t>(size), 1)};
      const Tensor block =
          is_pinned ? cuda::empty_pinned(shape, DType::uint8) : allocate(shape, DType::uint8, memory.device_);
      if (is_pinned) {
        // nvJPEG may free a block that its queued copies have yet to read.
        cuda::Stream::current(memory.device_).record_use(block);
        // Reclaiming may have visited another GPU's streams.
        cuda::select(memory.device_);
      }
      *data = block.data_ptr();
      const std::lock_guard lock(memory.mutex_);
      memory.blocks_.emplace(*data, block);
      return 0;
    } catch (...) {
      allocation_error = std::current_exception();
      return 1;
    }
  }

  static int release(void* context, void* data, size_t /*size*/, cudaStream_t /*stream*/) {
    Memory& memory = *static_cast<Memory*>(context);
    const std::lock_guard lock(memory.mutex_);
    memory.blocks_.erase(data);
    return 0;
  }

  Device device_;
  std::mutex mutex_;
  std::map<void*, Tensor> blocks_;
};

/// Stream::synchronize() would spin, and also take the errors of the training step's kernels.
void wait_for_current_stream(Device device) { cuda::poll(cuda::Event(cuda::Stream::current(device))); }

/// What one stream decodes with. The host fills one page while the GPU works on the other.
class Lane {
 public:
  Lane(Device device, nvjpegHandle_t library, Memory& memory)
      : device_(device),
        library_(library),
        decoder_("nvjpegDecoderCreate", nvjpegDecoderCreate, library, NVJPEG_BACKEND_HYBRID),
        parameters_("nvjpegDecodeParamsCreate", nvjpegDecodeParamsCreate, library),
        buffer_("nvjpegBufferDeviceCreateV2", nvjpegBufferDeviceCreateV2, library, &memory.on_device),
        pages_{Page(*this, memory), Page(*this, memory)} {
    check(nvjpegDecodeParamsSetOutputFormat(parameters_.get(), NVJPEG_OUTPUT_RGBI),
          "nvjpegDecodeParamsSetOutputFormat");
  }

  Tensor decode(std::string file, Size2d size) {
    Page& page = pages_[idle_page_];
    page.file = std::move(file);
    if (!run_host_phase(page, size)) return {};
    // The file before this one holds the device's buffer, and the page that is to be filled next.
    wait_for_current_stream(device_);
    idle_page_ = 1 - idle_page_;
    Tensor pixels = allocate({size.height, size.width, 3}, DType::uint8, device_);
    if (!queue_device_phases(page, pixels)) return {};
    ++decoded;
    return pixels;
  }

 private:
  struct Page {
    Page(const Lane& lane, Memory& memory)
        : parsed("nvjpegJpegStreamCreate", nvjpegJpegStreamCreate, lane.library_),
          buffer("nvjpegBufferPinnedCreateV2", nvjpegBufferPinnedCreateV2, lane.library_, &memory.pinned),
          state("nvjpegDecoderStateCreate", nvjpegDecoderStateCreate, lane.library_, lane.decoder_.get()) {}

    /// `parsed` points into it.
    std::string file;
    Owned<nvjpegJpegStream_t, nvjpegJpegStreamDestroy> parsed;
    Owned<nvjpegBufferPinned_t, nvjpegBufferPinnedDestroy> buffer;
    Owned<nvjpegJpegState_t, nvjpegJpegStateDestroy> state;
  };

  bool run_host_phase(const Page& page, Size2d size) {
    cuda::select(device_);
    check(nvjpegStateAttachPinnedBuffer(page.state.get(), page.buffer.get()),
          "nvjpegStateAttachPinnedBuffer");
    unsigned width = 0;
    unsigned height = 0;
    return accepted(nvjpegJpegStreamParse(library_, unsigned_data(page.file), page.file.size(),
                                          /*save_metadata=*/0, /*save_stream=*/0, page.parsed.get())) &&
           accepted(nvjpegJpegStreamGetFrameDimensions(page.parsed.get(), &width, &height)) &&
           Size2d(height, width) == size &&
           accepted(nvjpegDecodeJpegHost(library_, decoder_.get(), page.state.get(), parameters_.get(),
                                         page.parsed.get()));
  }

  bool queue_device_phases(const Page& page, const Tensor& pixels) {
    const cuda::Queue queue("decode_jpeg", device_);
    check(nvjpegStateAttachDeviceBuffer(page.state.get(), buffer_.get()), "nvjpegStateAttachDeviceBuffer");
    nvjpegImage_t image{};
    image.channel[0] = static_cast<unsigned char*>(pixels.data_ptr());
    image.pitch[0] = pixels.size(1) * 3;
    return accepted(nvjpegDecodeJpegTransferToDevice(library_, decoder_.get(), page.state.get(),
                                                     page.parsed.get(), queue.stream())) &&
           accepted(
               nvjpegDecodeJpegDevice(library_, decoder_.get(), page.state.get(), &image, queue.stream()));
  }

  Device device_;
  nvjpegHandle_t library_;
  Owned<nvjpegJpegDecoder_t, nvjpegDecoderDestroy> decoder_;
  Owned<nvjpegDecodeParams_t, nvjpegDecodeParamsDestroy> parameters_;
  Owned<nvjpegBufferDevice_t, nvjpegBufferDeviceDestroy> buffer_;
  std::array<Page, 2> pages_;
  int idle_page_ = 0;
};

class SharedDecoder final : public JpegDecoder {
 public:
  /// The current stream must be an idle one, as nvJPEG may write to new memory at once.
  explicit SharedDecoder(Device device)
      : device_(device),
        memory_(device),
        // libjpeg interpolates the chroma too.
        library_("nvjpegCreateExV2", nvjpegCreateExV2, NVJPEG_BACKEND_DEFAULT, &memory_.on_device,
                 &memory_.pinned, NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) {}

  ~SharedDecoder() override { cuda::warn(cudaSetDevice(device_.index()), op); }

  void on_own_stream(const std::function<void(const Decode&)>& body) override {
    cuda::refuse_in_capture("decode images");
    const Turn turn(*this);
    const cuda::StreamGuard guard(cuda::loader_stream(device_, turn.index));
    cuda::select(device_);
    std::optional<Lane>& lane = lanes_[turn.index];
    if (!lane) lane.emplace(device_, library_.get(), memory_);
    std::exception_ptr error;
    try {
      body(std::bind_front(&Lane::decode, &*lane));
    } catch (...) {
      error = std::current_exception();
    }
    // The wait comes even after an error, since the lane and what it writes to may be freed next.
    wait_for_current_stream(device_);
    if (error) std::rethrow_exception(error);
  }

 private:
  /// Holds the first lane that is free, so that few lanes take memory if few threads decode.
  struct Turn {
    explicit Turn(SharedDecoder& decoder) : decoder(decoder) {
      std::unique_lock lock(decoder.mutex_);
      decoder.has_free_lane_.wait(lock, [&] {
        index = static_cast<int>(std::ranges::find(decoder.is_taken_, false) - decoder.is_taken_.begin());
        return index < cuda::loader_streams;
      });
      decoder.is_taken_[index] = true;
    }
    ~Turn() {
      const std::lock_guard lock(decoder.mutex_);
      decoder.is_taken_[index] = false;
      decoder.has_free_lane_.notify_one();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    SharedDecoder& decoder;
    int index = 0;
  };

  Device device_;
  Memory memory_;
  Owned<nvjpegHandle_t, nvjpegDestroy> library_;
  std::array<std::optional<Lane>, cuda::loader_streams> lanes_;
  std::mutex mutex_;
  std::condition_variable has_free_lane_;
  std::array<bool, cuda::loader_streams> is_taken_{};
};

}  // namespace

std::shared_ptr<JpegDecoder> JpegDecoder::of(Device device) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<JpegDecoder>> decoders;
  static bool has_warned = false;
  const std::lock_guard lock(mutex);
  if (std::shared_ptr<JpegDecoder> decoder = decoders[device.index()].lock()) return decoder;
  const cuda::StreamGuard idle_stream(cuda::loader_stream(device, 0));
  cuda::select(device);
  try {
    auto decoder = std::make_shared<SharedDecoder>(device);
    decoders[device.index()] = decoder;
    return decoder;
  } catch (const Error& error) {
    if (!std::exchange(has_warned, true))
      std::fprintf(stderr, "wick: the CPU will decode JPEG files. %s\n", error.what());
    return nullptr;
  }
}

int64_t JpegDecoder::files_decoded() { return decoded; }

}  // namespace wick::data
