#include "wick/dist/data_parallel/buckets.h"

#include <algorithm>

#include "wick/dist/data_parallel/coalesced_broadcast.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::dist {
namespace {

struct Group {
  std::vector<size_t> members{};
  int64_t bytes = 0;
  double cap_mb;

  bool is_full() const { return static_cast<double>(bytes) >= cap_mb * (1 << 20); }
};

std::vector<Group> assign_to_buckets(const std::vector<Tensor>& params, const std::vector<size_t>& order,
                                     BucketCaps caps) {
  std::vector<Group> groups;
  for (const size_t i : order) {
    auto group = std::ranges::find_if(groups, [&](const Group& candidate) {
      const Tensor& first = params[candidate.members.front()];
      return !candidate.is_full() && first.dtype() == params[i].dtype() &&
             first.device() == params[i].device();
    });
    if (group == groups.end())
      group = groups.insert(group, {.cap_mb = groups.empty() ? caps.first_mb : caps.others_mb});
    group->members.push_back(i);
    group->bytes += padded_bytes(params[i]);
    // It is now the last to become whole.
    std::rotate(group, group + 1, groups.end());
  }
  return groups;
}

}  // namespace

Buckets::Buckets(const std::vector<Tensor>& params, const std::vector<size_t>& order, BucketCaps caps)
    : places(params.size()) {
  const std::vector<Group> groups = assign_to_buckets(params, order, caps);
  for (const Group& group : groups) {
    const Tensor& first = params[group.members.front()];
    const int64_t width = element_size(first.dtype());
    const bool is_last = &group == &groups.back();
    const Tensor flat = zeros({group.bytes / width + (is_last ? std::ssize(params) : 0)},
                              {.dtype = first.dtype(), .device = first.device()});
    int64_t offset = 0;
    for (const size_t i : group.members) {
      const Shape& shape = params[i].shape();
      places[i] = view::strided(flat, shape, dense_strides(shape, dim_order(params[i])), offset);
      offset += padded_bytes(params[i]) / width;
    }
    if (is_last) flags = view::slice(flat, 0, offset, flat.numel());
    list.push_back({flat, group.members});
  }
}

}  // namespace wick::dist
