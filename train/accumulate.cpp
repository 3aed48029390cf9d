#include "wick/train/accumulate.h"

#include <algorithm>
#include <optional>

#include "wick/dist/data_parallel.h"
#include "wick/ops/binary.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"

namespace wick::training::detail {
namespace {

constexpr std::string_view op = "accumulate_gradients";

int64_t samples_in(const std::vector<Tensor>& batch) {
  if (batch.empty()) fail(op, "the batch has no tensors, but needs at least 1");
  for (const Tensor& tensor : batch) {
    check_defined(op, {"a tensor of the batch", tensor});
    if (tensor.dim() == 0) fail(op, "a tensor of the batch is one number, but needs a row for each sample");
    if (tensor.size(0) != batch.front().size(0)) {
      fail(op, "the batch has tensors {} and {}, but each needs a row for each sample", batch.front().shape(),
           tensor.shape());
    }
  }
  return batch.front().size(0);
}

Tensor checked(Tensor loss) {
  check_defined(op, {"the loss", loss});
  if (loss.numel() != 1)
    fail(op, "the loss is {}, but must be one number, the mean of its part", loss.shape());
  return loss;
}

}  // namespace

Tensor accumulate_gradients(int64_t parts, const std::function<Tensor(const std::vector<Tensor>&)>& loss_of,
                            const std::vector<Tensor>& batch) {
  if (parts < 1) fail(op, "parts is {}, but must be at least 1", parts);
  const int64_t samples = samples_in(batch);
  if (parts == 1 || samples <= 1) {
    const Tensor loss = checked(loss_of(batch));
    loss.backward();
    return loss.detach();
  }

  Tensor total;
  DType dtype = DType::float32;
  for (int64_t left = std::min(parts, samples), begin = 0; left > 0; --left) {
    // NoSync(false) would reduce the last pass even where the caller has asked for none.
    std::optional<dist::NoSync> no_sync;
    if (left > 1) no_sync.emplace();
    const int64_t end = begin + ceil_div(samples - begin, left);
    std::vector<Tensor> part;
    part.reserve(batch.size());
    for (const Tensor& tensor : batch) part.push_back(tensor.slice(0, begin, end));
    const Tensor mean = checked(loss_of(part));
    dtype = mean.dtype();
    // A sum of many parts in bfloat16 would lose the small ones.
    const Tensor share =
        mean.to(compute_dtype(dtype)) * (static_cast<double>(end - begin) / static_cast<double>(samples));
    share.backward();
    total = total.defined() ? total + share.detach() : share.detach();
    begin = end;
  }
  return total.to(dtype);
}

}  // namespace wick::training::detail
