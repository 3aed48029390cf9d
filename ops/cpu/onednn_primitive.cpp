#include "wick/ops/cpu/onednn_primitive.h"

#include "wick/ops/cpu/onednn.h"
#include "wick/tensor/cpu/contention.h"
#include "wick/tensor/cpu/matrix_units.h"
#include "wick/tensor/cpu/simulated_cores.h"
#include "wick/tensor/layout.h"

namespace wick::cpu::onednn {

bool uses_amx() {
  // Each of oneDNN's instruction sets has the bits of those that it includes.
  constexpr unsigned amx = dnnl_cpu_isa_avx512_core_amx;
  static const bool is_used = supports_amx() && (dnnl_get_effective_cpu_isa() & amx) == amx;
  return is_used;
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

bool is_fast(const dnnl::primitive_desc& chosen, DType dtype) {
  const std::string_view name = chosen.impl_info_str();
  if (dtype == DType::float32) return !name.starts_with("ref");
  // A fast kernel is named for its instructions, such as avx512_core_amx_bf16 or, later, avx10_1_512_amx.
  return name.find("avx512_core") != std::string_view::npos || name.find("avx10") != std::string_view::npos;
}

Tensor buffer(const Desc& desc) {
  return allocate({static_cast<int64_t>(desc.get_size())}, DType::uint8, Device::cpu());
}

dnnl::memory memory(const Desc& desc, const Tensor& tensor) {
  return {desc, engine(), borrow_address(tensor)};
}

void execute(const char* op, const dnnl::primitive& primitive, const Arguments& arguments) {
  thread_local dnnl::stream stream(engine());
  adapt_to_contention();
  const trace::Span span = library_span();
  try {
    primitive.execute(stream, arguments);
    stream.wait();
  } catch (const dnnl::error& error) {
    fail(op, "oneDNN could not run it: {}", error.what());
  }
}

}  // namespace wick::cpu::onednn
