#include "wick/tensor/io/file_format.h"

#include <algorithm>
#include <initializer_list>

#include "wick/base/text.h"

namespace wick::io {

FileFormat format_named_by(const std::filesystem::path& path) {
  const std::string name = lower_case(path.filename().string());
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
  };
  if (ends_in({".safetensors"})) return FileFormat::safetensors;
  if (ends_in({".pt", ".pth", ".pth.tar", ".ckpt", ".bin"})) return FileFormat::torch;
  if (ends_in({".npz"})) return FileFormat::npz;
  if (ends_in({".npy"})) return FileFormat::npy;

  const bool is_model =
      ends_in({".onnx",     ".ort",    ".pb",          ".pbtxt", ".tflite",  ".keras",     ".gguf",
               ".ggml",     ".engine", ".plan",        ".trt",   ".mlmodel", ".mlpackage", ".caffemodel",
               ".pdparams", ".t7",     ".torchscript", ".jit",   ".ptl",     ".pt2",       ".pte"});
  const bool is_data =
      ends_in({".h5", ".hdf5", ".hdf", ".mat", ".nc", ".pkl", ".pickle", ".joblib", ".msgpack", ".parquet",
               ".arrow", ".feather", ".tfrecord", ".zarr", ".xls", ".xlsx", ".db", ".sqlite"});
  const bool is_text = ends_in(
      {".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".xml", ".html", ".md", ".log"});
  const bool is_media =
      ends_in({".png",  ".jpg",  ".jpeg", ".jfif", ".gif",  ".bmp", ".webp", ".tif", ".tiff", ".heic",
               ".heif", ".avif", ".jp2",  ".jxl",  ".ppm",  ".pgm", ".pbm",  ".pnm", ".pfm",  ".exr",
               ".hdr",  ".tga",  ".ico",  ".svg",  ".pdf",  ".eps", ".dcm",  ".nii", ".fits", ".ply",
               ".mp4",  ".avi",  ".mov",  ".mkv",  ".webm", ".wav", ".flac", ".mp3", ".ogg"});
  const bool is_packed =
      ends_in({".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".lz4", ".7z", ".rar"});
  return is_model || is_data || is_text || is_media || is_packed ? FileFormat::foreign : FileFormat::unnamed;
}

}  // namespace wick::io
