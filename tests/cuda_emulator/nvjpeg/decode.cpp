// nvJPEG's three phases. libjpeg's pixels stand for the coefficients: the host phase writes them to the
// pinned buffer, and the other two queue their way to the device's buffer and on to the destination.
#include <csetjmp>
#include <cstdio>
#include <cstring>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/nvjpeg/objects.h"
#include "tests/cuda_emulator/nvjpeg/refusals.h"
#include "tests/cuda_emulator/runtime/capture.h"

using namespace emulator;
using namespace emulator::nvjpeg;

namespace {

using Phase = DecoderState::Phase;

/// As careless as the real library may be: it passes over damage, and takes any three components for YCbCr.
class Reader {
 public:
  explicit Reader(std::string_view file) : file_(file) {
    info_.client_data = &escape_;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    };
    errors_.emit_message = [](j_common_ptr /*info*/, int /*level*/) {};
  }
  ~Reader() { jpeg_destroy_decompress(&info_); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  Frame frame() {
    if (setjmp(escape_) != 0) refuse(NVJPEG_STATUS_BAD_JPEG, "the header is damaged");
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
    jpeg_read_header(&info_, TRUE);
    if (info_.arith_code != FALSE) refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "the coding is arithmetic");
    return {info_.image_height, info_.image_width, info_.num_components, info_.progressive_mode != FALSE};
  }

  void decode(bool interpolates, char* rgb) {
    const size_t pitch = frame().width * 3;
    if (setjmp(escape_) != 0) refuse(NVJPEG_STATUS_BAD_JPEG, "a scan is damaged");
    if (info_.num_components == 3) info_.jpeg_color_space = JCS_YCbCr;
    info_.out_color_space = JCS_RGB;
    info_.do_fancy_upsampling = interpolates ? TRUE : FALSE;
    jpeg_start_decompress(&info_);
    while (info_.output_scanline < info_.output_height) {
      auto* row = reinterpret_cast<unsigned char*>(rgb + info_.output_scanline * pitch);
      jpeg_read_scanlines(&info_, &row, 1);
    }
  }

 private:
  std::string_view file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

const Frame& frame_of(const Parsed& parsed) {
  if (!parsed.frame) refuse(cudaErrorInvalidValue, "the JPEG stream has not been parsed");
  return *parsed.frame;
}

/// The state, which leaves the phase `last` whether or not the call succeeds.
DecoderState& state_after(std::optional<Phase> last, nvjpegHandle_t handle, nvjpegJpegDecoder_t decoder,
                          nvjpegJpegState_t decoder_state) {
  DecoderState& found = *objects().states.at(decoder_state);
  if (found.library != find_library(handle) || found.decoder != objects().decoders.at(decoder))
    refuse(cudaErrorInvalidValue, "the state belongs to another handle or decoder");
  const Phase phase = std::exchange(found.phase, Phase::none);
  if (last && phase != last) refuse(cudaErrorInvalidValue, "the phase before this one has not succeeded");
  return found;
}

void queue_phase(DecoderState& decoding, Work work) {
  const auto stream = find_launch_stream(decoding.stream);
  check_not_capturing(*stream, "decoding a JPEG");
  log_event("library", work.name, {work.effort});
  submit(stream, std::move(work));
  ++state().counters.library_calls;
  decoding.last_use = decoding.parsed->last_use = decoding.pinned->last_use = decoding.on_device->last_use =
      push_step(stream);
}

}  // namespace

void emulator::refuse_jpegs(RefusedJpegs kinds) {
  const std::lock_guard lock(state().mutex);
  global<RefusedJpegs>() = kinds;
}

nvjpegStatus_t nvjpegJpegStreamParse(nvjpegHandle_t handle, const unsigned char* data, size_t length,
                                     int save_metadata, int save_stream, nvjpegJpegStream_t jpeg_stream) {
  return call(__func__, [&] {
    Parsed& parsed = *objects().streams.at(jpeg_stream);
    if (parsed.library != find_library(handle))
      refuse(cudaErrorInvalidValue, "the stream is another handle's");
    if (save_metadata != 0 || save_stream != 0) refuse(cudaErrorNotSupported, "saving is not emulated");
    parsed.check_idle("the JPEG stream");
    parsed.frame.reset();
    parsed.file = {reinterpret_cast<const char*>(data), length};
    parsed.frame = Reader(parsed.file).frame();
  });
}

nvjpegStatus_t nvjpegJpegStreamGetFrameDimensions(nvjpegJpegStream_t jpeg_stream, unsigned int* width,
                                                  unsigned int* height) {
  return call(__func__, [&] {
    const Frame& frame = frame_of(*objects().streams.at(jpeg_stream));
    *width = frame.width;
    *height = frame.height;
  });
}

nvjpegStatus_t nvjpegDecodeJpegHost(nvjpegHandle_t handle, nvjpegJpegDecoder_t decoder,
                                    nvjpegJpegState_t decoder_state, nvjpegDecodeParams_t decode_params,
                                    nvjpegJpegStream_t jpeg_stream) {
  return call(__func__, [&] {
    DecoderState& decoding = state_after(std::nullopt, handle, decoder, decoder_state);
    decoding.check_idle("the state");
    if (!decoding.pinned) refuse(cudaErrorInvalidValue, "no pinned buffer is attached");
    decoding.pinned->check_idle("the pinned buffer");
    if (objects().parameters.at(decode_params)->format != NVJPEG_OUTPUT_RGBI)
      refuse(cudaErrorNotSupported, "that output format is not emulated");
    decoding.parsed = objects().streams.at(jpeg_stream);
    const Frame& frame = frame_of(*decoding.parsed);
    if (frame.components == 4 || (frame.is_progressive && global<RefusedJpegs>().progressive))
      refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "that kind of file is refused");
    decoding.pinned->block.reserve(frame.bytes(), nullptr);
    Reader(decoding.parsed->file).decode(decoding.library->interpolates, decoding.pinned->block.data);
    decoding.phase = Phase::host;
  });
}

nvjpegStatus_t nvjpegDecodeJpegTransferToDevice(nvjpegHandle_t handle, nvjpegJpegDecoder_t decoder,
                                                nvjpegJpegState_t decoder_state,
                                                nvjpegJpegStream_t jpeg_stream, cudaStream_t stream) {
  return call(__func__, [&] {
    DecoderState& decoding = state_after(Phase::host, handle, decoder, decoder_state);
    if (decoding.parsed != objects().streams.at(jpeg_stream))
      refuse(cudaErrorInvalidValue, "the host phase had another JPEG stream");
    if (!decoding.on_device) refuse(cudaErrorInvalidValue, "no device buffer is attached");
    decoding.on_device->check_idle("the device buffer");
    const size_t bytes = frame_of(*decoding.parsed).bytes();
    decoding.on_device->block.reserve(bytes, stream);
    const char* const from = decoding.pinned->block.data;
    char* const to = decoding.on_device->block.data;

    // The transfer also reads the file, and a copy of it in a block that is freed in stream order.
    const std::string_view file = decoding.parsed->file;
    Block staged = decoding.library->pinned;
    staged.reserve(file.size(), stream);
    std::memcpy(staged.data, file.data(), file.size());
    const auto run = [=, copy = std::string_view(staged.data, file.size()), original = std::string(file)] {
      if (file != original || copy != original)
        raise_fault(cudaErrorIllegalAddress, "a JPEG's bytes changed before their transfer");
      std::memcpy(to, from, bytes);
    };
    decoding.stream = stream;
    queue_phase(decoding, {"nvjpegDecodeJpegTransferToDevice",
                           {find_allocation(from), find_allocation(to), find_allocation(staged.data)},
                           static_cast<int64_t>(bytes),
                           run});
    state().counters.bytes_to_device += static_cast<int64_t>(bytes);
    staged.release(stream);
    decoding.phase = Phase::transfer;
  });
}

nvjpegStatus_t nvjpegDecodeJpegDevice(nvjpegHandle_t handle, nvjpegJpegDecoder_t decoder,
                                      nvjpegJpegState_t decoder_state, nvjpegImage_t* destination,
                                      cudaStream_t stream) {
  return call(__func__, [&] {
    DecoderState& decoding = state_after(Phase::transfer, handle, decoder, decoder_state);
    if (stream != decoding.stream) refuse(cudaErrorInvalidValue, "the transfer went to another stream");
    const Frame frame = frame_of(*decoding.parsed);
    if (frame.components == 1 && global<RefusedJpegs>().grey)
      refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "that kind of file is refused");
    const size_t row = frame.width * 3;
    const size_t pitch = destination->pitch[0];
    if (pitch < row) refuse(cudaErrorInvalidValue, "the pitch is {}, but a row has {} bytes", pitch, row);
    unsigned char* const to = destination->channel[0];
    const char* const from = decoding.on_device->block.data;
    const auto run = [=] {
      for (size_t y = 0; y < frame.height; ++y) std::memcpy(to + y * pitch, from + y * row, row);
    };
    queue_phase(decoding, {"nvjpegDecodeJpegDevice",
                           {memory_at(from, frame.bytes(), current_device(), "the device buffer"),
                            memory_at(to, frame.height * pitch, current_device(), "the destination")},
                           static_cast<int64_t>(frame.bytes()),
                           run});
  });
}
