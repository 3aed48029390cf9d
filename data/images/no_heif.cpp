// HEIC and AVIF in a build without libheif.
#include "wick/data/images/format.h"

namespace wick::data {

const ImageFormat heif_format = {[](ImageFile& file) -> ImageHeader {
                                   file.refuse(
                                       "it is a HEIC or AVIF image, but Wick was built without libheif; "
                                       "install libheif-dev, and build it again");
                                 },
                                 nullptr, nullptr};

}  // namespace wick::data
