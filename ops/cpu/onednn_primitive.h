// Planning and running a primitive of oneDNN 2 or 3.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <optional>
#include <tuple>

#include "wick/tensor/check.h"

namespace wick::cpu::onednn {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Sizes = dnnl::memory::dims;
using Arguments = std::unordered_map<int, dnnl::memory>;

const dnnl::engine& engine();

/// oneDNN 3 merged the operation's descriptor into the primitive's. `hint` is the forward one, or nothing.
template <class Primitive, class... Operation, class... Hint>
typename Primitive::primitive_desc describe(const std::tuple<Operation...>& operation,
                                            const dnnl::post_ops& post_ops, const Hint&... hint) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(post_ops);
  const auto make = [&](const Operation&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(engine(), arguments..., hint..., attributes);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, engine(),
                                              hint...);
#endif
  };
  return std::apply(make, operation);
}

/// The reference kernels are slower than anything of Wick's, and in bfloat16 so are those on its gemm.
bool is_fast(const dnnl::primitive_desc& chosen, DType dtype);

/// What `make(key)` gave this thread, or null if oneDNN has no fast kernel. It lasts until the next call.
template <class Key, class Plan>
const Plan* find_plan(const char* op, const Key& key, std::optional<Plan> (*make)(const Key&)) {
  // Plans are cheap to make again, so a program whose shapes keep changing starts afresh at this many.
  constexpr size_t most_plans = 1024;
  // Each number of threads needs its own.
  thread_local std::map<std::pair<Key, int>, std::optional<Plan>> plans;
  const std::pair whole_key(key, get_num_threads());
  auto found = plans.find(whole_key);
  if (found == plans.end()) {
    if (plans.size() == most_plans) plans.clear();
    std::optional<Plan> plan;
    try {
      plan = make(key);
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented) fail(op, "oneDNN could not plan it: {}", error.what());
    }
    found = plans.emplace(whole_key, std::move(plan)).first;
  }
  return found->second ? &*found->second : nullptr;
}

/// Working memory from Wick's allocator.
Tensor buffer(const Desc& desc);
dnnl::memory memory(const Desc& desc, const Tensor& tensor);
void execute(const char* op, const dnnl::primitive& primitive, const Arguments& arguments);

}  // namespace wick::cpu::onednn
