// Telling an image file by its first bytes, or by its name.
#pragma once

#include <string>
#include <string_view>

#include "wick/data/images/format.h"

namespace wick::data {

/// The number of bytes that signature_of() looks at.
inline constexpr int64_t signature_bytes = 512;

struct Signature {
  size_t offset;
  std::string_view bytes;
  /// Such as "a TIFF image".
  std::string_view name;
  /// It is null if Wick cannot read the format.
  const ImageFormat* format = nullptr;
  /// Whether a file that starts so is an image, whatever its name. It is null if that is always so.
  bool (*confirms)(std::string_view start) = nullptr;
};

/// Returns null if no known format starts so.
const Signature* signature_of(std::string_view start);

/// Both also know formats that Wick cannot read, so that no such image is left out unnoticed.
bool has_image_content(const io::InputFile& file);
bool has_image_name(std::string_view name);

/// The case of ASCII letters does not count.
bool has_ending(std::string_view name, std::string_view ending);

}  // namespace wick::data
