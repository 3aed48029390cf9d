// The errors of tensors: Error, and the kind of it from which a program can recover.
#pragma once

#include "wick/base/error.h"

namespace wick {

/// A device had no room for a tensor. A smaller batch may fit.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace wick
