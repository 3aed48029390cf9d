// Stands in for the CPU's engine in a build without Gloo.
#include "wick/dist/backend.h"
#include "wick/tensor/check.h"

namespace wick::dist {

std::unique_ptr<Engine> gloo_engine(const EngineSetup& /*setup*/) {
  fail("dist",
       "collectives on the CPU need Gloo, but Wick was built without it: install libgloo-dev and "
       "build again");
}

}  // namespace wick::dist
