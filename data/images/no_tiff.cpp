// TIFF in a build without libtiff.
#include "wick/data/images/format.h"

namespace wick::data {

const ImageFormat tiff_format = {
    [](ImageFile& file) -> ImageHeader {
      file.refuse(
          "it is a TIFF image, but Wick was built without libtiff; install libtiff-dev, and build it again");
    },
    nullptr, nullptr};

}  // namespace wick::data
