// nvJPEG's calls that make, join and destroy its objects.
#include "tests/cuda_emulator/nvjpeg/objects.h"

#include <cstring>

namespace emulator::nvjpeg {
namespace {

template <class Callback>
int unlocked(const Callback& callback) {
  state().mutex.unlock();
  const int status = callback();
  state().mutex.lock();
  return status;
}

template <class Allocator>
const Allocator& given(const Allocator* allocator) {
  if (allocator == nullptr) refuse(cudaErrorNotSupported, "the library's own allocators are not emulated");
  return *allocator;
}

template <class Object, class... Members>
std::shared_ptr<Object> new_part(nvjpegHandle_t handle, Members... members) {
  return std::make_shared<Object>(Object{{find_library(handle)}, std::move(members)...});
}

template <class Table, class Handle>
nvjpegStatus_t destroy(const char* function, Table& table, Handle handle) {
  return call(function, [&] {
    const auto part = table.at(handle);
    table.remove(handle);
    part->check_idle("it");
    if constexpr (requires { part->block; }) part->block.release(nullptr);
  });
}

}  // namespace

Block::Block(const nvjpegDevAllocatorV2_t* allocator)
    : malloc(given(allocator).dev_malloc),
      free(allocator->dev_free),
      context(allocator->dev_ctx),
      owner(current_device()) {}

Block::Block(const nvjpegPinnedAllocatorV2_t* allocator)
    : malloc(given(allocator).pinned_malloc), free(allocator->pinned_free), context(allocator->pinned_ctx) {}

void Block::reserve(size_t bytes, cudaStream_t stream) {
  if (bytes <= size) return;
  release(stream);
  void* fresh = nullptr;
  if (unlocked([&] { return malloc(context, &fresh, bytes, stream); }) != 0)
    refuse(NVJPEG_STATUS_ALLOCATOR_FAILURE, "the allocator has no {} bytes", bytes);
  memory_at(fresh, bytes, owner, "the allocator's block");
  data = static_cast<char*>(fresh);
  size = bytes;
}

void Block::release(cudaStream_t stream) {
  if (data != nullptr) unlocked([&] { return free(context, data, size, stream); });
  data = nullptr;
  size = 0;
}

std::shared_ptr<Allocation> memory_at(const void* data, size_t bytes, int owner, std::string_view name) {
  std::shared_ptr<Allocation> allocation = find_allocation(data);
  const char* const begin = static_cast<const char*>(data);
  if (!allocation || allocation->freed || allocation->owner != owner || begin < allocation->data.begin ||
      static_cast<ptrdiff_t>(bytes) > allocation->data.end - begin) {
    refuse(cudaErrorInvalidValue, "{} needs {} bytes of {} memory, but starts {}", name, bytes,
           owner == pinned_host ? "pinned" : "device", allocation ? allocation->locate(data) : "elsewhere");
  }
  return allocation;
}

std::shared_ptr<Library> find_library(nvjpegHandle_t handle) {
  std::shared_ptr<Library> library = objects().libraries.at(handle);
  if (library->device != current_device()) {
    refuse(cudaErrorInvalidValue, "the handle is for device {}, but the current device is {}",
           library->device, current_device());
  }
  return library;
}

}  // namespace emulator::nvjpeg

using namespace emulator;
using namespace emulator::nvjpeg;

nvjpegStatus_t nvjpegCreateExV2(nvjpegBackend_t backend, nvjpegDevAllocatorV2_t* dev_allocator,
                                nvjpegPinnedAllocatorV2_t* pinned_allocator, unsigned int flags,
                                nvjpegHandle_t* handle) {
  return call(__func__, [&] {
    if (backend != NVJPEG_BACKEND_DEFAULT ||
        (flags & ~unsigned{NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION}) != 0)
      refuse(cudaErrorNotSupported, "that back end or those flags are not emulated");
    state().contexts.insert(current_device());
    Library library{current_device(), flags != 0, Block(dev_allocator), Block(pinned_allocator)};
    library.constants.reserve(sizeof(float), nullptr);
    open_allocations({find_allocation(library.constants.data)});
    std::memset(library.constants.data, nan_byte, library.constants.size);
    close_allocations("nvJPEG's start");
    *handle = objects().libraries.add(std::make_shared<Library>(library));
  });
}

nvjpegStatus_t nvjpegDestroy(nvjpegHandle_t handle) {
  return call(__func__, [&] {
    const auto library = find_library(handle);
    objects().libraries.remove(handle);
    if (library.use_count() > 1) refuse(cudaErrorInvalidValue, "objects that it made are still there");
    library->constants.release(nullptr);
  });
}

nvjpegStatus_t nvjpegDecoderCreate(nvjpegHandle_t nvjpeg_handle, nvjpegBackend_t implementation,
                                   nvjpegJpegDecoder_t* decoder_handle) {
  return call(__func__, [&] {
    if (implementation != NVJPEG_BACKEND_HYBRID)
      refuse(cudaErrorNotSupported, "that back end is not emulated");
    *decoder_handle = objects().decoders.add(std::make_shared<Part>(Part{find_library(nvjpeg_handle)}));
  });
}

nvjpegStatus_t nvjpegDecoderStateCreate(nvjpegHandle_t nvjpeg_handle, nvjpegJpegDecoder_t decoder_handle,
                                        nvjpegJpegState_t* decoder_state) {
  return call(__func__, [&] {
    *decoder_state =
        objects().states.add(new_part<DecoderState>(nvjpeg_handle, objects().decoders.at(decoder_handle)));
  });
}

nvjpegStatus_t nvjpegDecodeParamsCreate(nvjpegHandle_t handle, nvjpegDecodeParams_t* decode_params) {
  return call(__func__, [&] { *decode_params = objects().parameters.add(new_part<Parameters>(handle)); });
}

nvjpegStatus_t nvjpegJpegStreamCreate(nvjpegHandle_t handle, nvjpegJpegStream_t* jpeg_stream) {
  return call(__func__, [&] { *jpeg_stream = objects().streams.add(new_part<Parsed>(handle)); });
}

nvjpegStatus_t nvjpegBufferPinnedCreateV2(nvjpegHandle_t handle, nvjpegPinnedAllocatorV2_t* pinned_allocator,
                                          nvjpegBufferPinned_t* buffer) {
  return call(__func__, [&] {
    *buffer = objects().pinned_buffers.add(new_part<Buffer>(handle, Block(pinned_allocator)));
  });
}

nvjpegStatus_t nvjpegBufferDeviceCreateV2(nvjpegHandle_t handle, nvjpegDevAllocatorV2_t* device_allocator,
                                          nvjpegBufferDevice_t* buffer) {
  return call(__func__, [&] {
    *buffer = objects().device_buffers.add(new_part<Buffer>(handle, Block(device_allocator)));
  });
}

nvjpegStatus_t nvjpegDecodeParamsSetOutputFormat(nvjpegDecodeParams_t decode_params,
                                                 nvjpegOutputFormat_t output_format) {
  return call(__func__, [&] { objects().parameters.at(decode_params)->format = output_format; });
}

nvjpegStatus_t nvjpegStateAttachPinnedBuffer(nvjpegJpegState_t decoder_state,
                                             nvjpegBufferPinned_t pinned_buffer) {
  return call(__func__, [&] {
    objects().states.at(decoder_state)->pinned = objects().pinned_buffers.at(pinned_buffer);
  });
}

nvjpegStatus_t nvjpegStateAttachDeviceBuffer(nvjpegJpegState_t decoder_state,
                                             nvjpegBufferDevice_t device_buffer) {
  return call(__func__, [&] {
    objects().states.at(decoder_state)->on_device = objects().device_buffers.at(device_buffer);
  });
}

nvjpegStatus_t nvjpegDecoderDestroy(nvjpegJpegDecoder_t decoder_handle) {
  return destroy(__func__, objects().decoders, decoder_handle);
}

nvjpegStatus_t nvjpegJpegStateDestroy(nvjpegJpegState_t jpeg_handle) {
  return destroy(__func__, objects().states, jpeg_handle);
}

nvjpegStatus_t nvjpegDecodeParamsDestroy(nvjpegDecodeParams_t decode_params) {
  return destroy(__func__, objects().parameters, decode_params);
}

nvjpegStatus_t nvjpegJpegStreamDestroy(nvjpegJpegStream_t jpeg_stream) {
  return destroy(__func__, objects().streams, jpeg_stream);
}

nvjpegStatus_t nvjpegBufferPinnedDestroy(nvjpegBufferPinned_t buffer) {
  return destroy(__func__, objects().pinned_buffers, buffer);
}

nvjpegStatus_t nvjpegBufferDeviceDestroy(nvjpegBufferDevice_t buffer) {
  return destroy(__func__, objects().device_buffers, buffer);
}
