// The functions of nvJPEG that Wick calls. The first call loads the library.
#pragma once

#include <nvjpeg.h>

#include "wick/tensor/cuda/nvidia_library.h"

#define WICK_NVJPEG_FUNCTIONS(X)                \
  X(nvjpeg, nvjpegBufferDeviceCreateV2)         \
  X(nvjpeg, nvjpegBufferDeviceDestroy)          \
  X(nvjpeg, nvjpegBufferPinnedCreateV2)         \
  X(nvjpeg, nvjpegBufferPinnedDestroy)          \
  X(nvjpeg, nvjpegCreateExV2)                   \
  X(nvjpeg, nvjpegDecodeJpegDevice)             \
  X(nvjpeg, nvjpegDecodeJpegHost)               \
  X(nvjpeg, nvjpegDecodeJpegTransferToDevice)   \
  X(nvjpeg, nvjpegDecodeParamsCreate)           \
  X(nvjpeg, nvjpegDecodeParamsDestroy)          \
  X(nvjpeg, nvjpegDecodeParamsSetOutputFormat)  \
  X(nvjpeg, nvjpegDecoderCreate)                \
  X(nvjpeg, nvjpegDecoderDestroy)               \
  X(nvjpeg, nvjpegDecoderStateCreate)           \
  X(nvjpeg, nvjpegDestroy)                      \
  X(nvjpeg, nvjpegJpegStateDestroy)             \
  X(nvjpeg, nvjpegJpegStreamCreate)             \
  X(nvjpeg, nvjpegJpegStreamDestroy)            \
  X(nvjpeg, nvjpegJpegStreamGetFrameDimensions) \
  X(nvjpeg, nvjpegJpegStreamParse)              \
  X(nvjpeg, nvjpegStateAttachDeviceBuffer)      \
  X(nvjpeg, nvjpegStateAttachPinnedBuffer)

namespace wick::data {

WICK_NVJPEG_FUNCTIONS(WICK_DEFER)

}  // namespace wick::data
