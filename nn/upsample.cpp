#include "wick/nn/upsample.h"

#include "wick/nn/repr.h"
#include "wick/ops/resample.h"

namespace wick::nn {

Upsample::Upsample(const InterpolateOptions& options) : options_(options) {
  check_interpolation("Upsample", options);
}

std::string Upsample::extra_repr() const {
  return (options_.size == 0 ? "scale_factor=" + repr::real(options_.scale_factor)
                             : "size=" + repr::size(options_.size)) +
         ", mode='" + name_of(options_.mode) + "'" + (options_.antialias ? ", antialias=True" : "");
}

}  // namespace wick::nn
