// What a build without Gloo has in place of the CPU's backend.
#include "wick/dist/backend.h"
#include "wick/tensor/check.h"

namespace wick::dist {

std::unique_ptr<Backend> gloo_backend(const BackendSetup& /*setup*/) {
  fail("dist",
       "collectives on the CPU need Gloo, but Wick was built without it: install libgloo-dev and "
       "build again");
}

}  // namespace wick::dist
