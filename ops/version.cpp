#include "wick/ops/version.h"

#include <archive.h>
#include <fmt/format.h>
#include <gif_lib.h>
#include <jconfig.h>
#include <openssl/crypto.h>
#include <png.h>
#include <webp/decode.h>
#include <zlib.h>

#include "wick/ops/cpu/library.h"
#include "wick/ops/gpu_libraries.h"
#include "wick/tensor/error.h"

#if WICK_HAS_CUDA
#include <cuda_runtime_api.h>

#include "wick/tensor/cuda/nvidia_library.h"
#endif
#if WICK_HAS_CURL
#include <curl/curl.h>
#endif

namespace wick {
namespace {

std::string gpu() {
#if WICK_HAS_CUDA
  const std::string runtime = fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  try {
    return runtime + ", " + cuda::describe_libraries();
  } catch (const Error& error) {
    return runtime + "; " + error.what();
  }
#else
  return "CUDA is off, so no GPU can be used";
#endif
}

std::string gpu_collectives() {
#if WICK_HAS_NCCL
  try {
    cuda::find_function(cuda::NvidiaLibrary::nccl, "ncclGetUniqueId");
    return "NCCL";
  } catch (const Error& error) {
    return error.what();
  }
#else
  return "NCCL is off, so a job on GPUs has one process";
#endif
}

std::string downloads() {
#if WICK_HAS_CURL
  return fmt::format("libcurl {}", curl_version_info(CURLVERSION_NOW)->version);
#else
  return "libcurl is off, so nothing can be downloaded";
#endif
}

std::string images() {
#ifdef LIBJPEG_TURBO_VERSION_NUMBER
  constexpr int turbo = LIBJPEG_TURBO_VERSION_NUMBER;
  const std::string jpeg =
      fmt::format("libjpeg-turbo {}.{}.{}", turbo / 1'000'000, turbo / 1000 % 1000, turbo % 1000);
#else
  const std::string jpeg = fmt::format("libjpeg {}", JPEG_LIB_VERSION);
#endif
  const int webp = WebPGetDecoderVersion();
  return fmt::format("{}, libpng {}, libwebp {}.{}.{}, giflib {}.{}.{}, {}, {}", jpeg,
                     png_get_libpng_ver(nullptr), webp >> 16, webp >> 8 & 255, webp & 255, GIFLIB_MAJOR,
                     GIFLIB_MINOR, GIFLIB_RELEASE, WICK_HAS_TIFF ? "libtiff" : "no libtiff",
                     WICK_HAS_HEIF ? "libheif" : "no libheif");
}

}  // namespace

std::string version() { return WICK_VERSION; }

std::string describe_build() {
  std::string lines;
  const auto add = [&](const char* job, const std::string& libraries) {
    lines += fmt::format("{:<17}{}\n", job, libraries);
  };
  add("CPU kernels", cpu::float32_library() + (WICK_HAS_ONEDNN ? "" : ", as oneDNN is off"));
  add("CPU collectives", WICK_HAS_GLOO ? "Gloo" : "Gloo is off, so a job on CPUs has one process");
  add("GPU kernels", gpu());
  add("GPU collectives", gpu_collectives());
  add("Images", images());
  add("Files", fmt::format("zlib {}, {}, OpenSSL {}", zlibVersion(), archive_version_string(),
                           OpenSSL_version(OPENSSL_VERSION_STRING)));
  add("Parquet", WICK_HAS_PARQUET ? "Apache Arrow" : "Arrow is off, so such files are refused");
  add("Downloads", downloads());
  return lines;
}

}  // namespace wick
