// The float32 matrix product, on oneDNN.
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <optional>

#include "wick/ops/cpu/gemm.h"
#include "wick/ops/cpu/library.h"
#include "wick/ops/cpu/onednn_signals.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/contention.h"
#include "wick/tensor/cpu/simulated_cores.h"

namespace wick::cpu {

std::string float32_library() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

void gemm(const Gemm<float>& product) {
  const auto& [m, n, k, a, b, c, c_leading, accumulate] = product;
  adapt_to_contention();
  const trace::Span span = library_span();
  // A shallower product keeps to the real stack, and is spared two system calls. With AVX2 the bound is 252.
  constexpr int64_t deepest_on_stack = 84;
  std::optional<SignalBlock> block;
  if (k > deepest_on_stack) block.emplace();
  const dnnl_status_t status =
      dnnl_sgemm(a.layout.transposed ? 'T' : 'N', b.layout.transposed ? 'T' : 'N', m, n, k, 1, a.data,
                 a.layout.leading, b.data, b.layout.leading, accumulate ? 1 : 0, c, c_leading);
  if (status != dnnl_success)
    fail("matmul", "oneDNN could not multiply [{}, {}] by [{}, {}]: {}", m, k, k, n, dnnl_status2str(status));
}

}  // namespace wick::cpu
