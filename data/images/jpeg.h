// Which JPEG files may be left to a decoder other than libjpeg.
#pragma once

#include "wick/data/images/format.h"

namespace wick::data {

/// Whether the file is a JPEG of the kind that all decoders read alike: grey or YCbCr, with its own Huffman
/// tables and a usual subsampling, and nothing to warn of. It reads all the coded pixels, and throws as
/// decode_image() would if they are damaged.
bool is_plain_jpeg(ImageFile& file, const ImageHeader& header);

}  // namespace wick::data
