// Stands in for the CPU's backend in a build without Gloo.
#include "wick/dist/backend.h"
#include "wick/tensor/check.h"

namespace wick::dist {

std::unique_ptr<Backend> gloo_backend(const BackendSetup& /*setup*/) {
  fail("dist",
       "collectives on the CPU need Gloo, but Wick was built without it: install libgloo-dev and "
       "build again");
}

}  // namespace wick::dist
