// What a build without NCCL has in place of the GPU's backend.
#include "wick/dist/backend.h"
#include "wick/tensor/check.h"

namespace wick::dist {

std::unique_ptr<Backend> nccl_backend(const BackendSetup& /*setup*/, Device /*device*/) {
  fail("dist", "collectives on a GPU need NCCL, but Wick was built without it");
}

}  // namespace wick::dist
