#include "wick/dist/ring_all_reduce.h"

#include <algorithm>

#include "wick/ops/kernels/elementwise.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::dist {
namespace {

/// On the CPU a tensor goes round in pieces whose parts are this large, so that each stays in the cache from
/// its arrival until it is sent on.
constexpr int64_t cpu_part_bytes = 1 << 20;
/// While all ranks' tensors together are no larger, the CPU's time goes into the steps and not into the
/// bytes, so they go round whole, in half as many steps.
constexpr int64_t cpu_short_bytes = 256 << 10;

Tensor range(const Tensor& flat, int64_t begin, int64_t end) {
  return view::strided(flat, {end - begin}, {1}, begin);
}

}  // namespace

void combine(ReduceOp op, const Tensor& a, const Tensor& b, const Tensor& out) {
  BinaryOp binary = BinaryOp::add;
  if (op == ReduceOp::min) binary = BinaryOp::minimum;
  if (op == ReduceOp::max) binary = BinaryOp::maximum;
  kernels<ElementwiseKernels>(out.device()).binary(binary, a, b, out);
}

void finish_reduction(ReduceOp op, const Tensor& combined, int64_t ranks) {
  if (op != ReduceOp::avg) return;
  kernels<ElementwiseKernels>(combined.device()).binary(BinaryOp::div, combined, ranks, combined);
}

Tensor Ring::part(const Tensor& whole, int64_t steps) const {
  const int64_t owner = (rank_ + size_ - steps) % size_;
  return range(whole, whole.numel() * owner / size_, whole.numel() * (owner + 1) / size_);
}

void Ring::pass_on(const Tensor& sent, const Tensor& received) const {
  backend_->exchange(sent, (rank_ + 1) % size_, received, (rank_ + size_ - 1) % size_);
}

void Ring::reduce_own_part(const Tensor& whole, ReduceOp op, const Tensor& scratch,
                           const Tensor& output) const {
  Tensor so_far = part(whole, 1);
  for (int64_t steps = 2; steps <= size_; ++steps) {
    const Tensor own = part(whole, steps);
    const Tensor arrived = range(scratch, 0, own.numel());
    pass_on(so_far, arrived);
    so_far = output.defined() ? output : own;
    combine(op, arrived, own, so_far);
  }
  finish_reduction(op, so_far, size_);
}

void Ring::all_gather(const Tensor& whole) const {
  for (int64_t steps = 0; steps < size_ - 1; ++steps) pass_on(part(whole, steps), part(whole, steps + 1));
}

void Ring::gather_and_reduce(const Tensor& tensor, ReduceOp op) const {
  const int64_t length = tensor.numel();
  const Tensor all = allocate({length * size_}, tensor.dtype(), tensor.device());
  copy_into(part(all, 0), tensor);
  all_gather(all);
  for (int64_t rank = 1; rank < size_; ++rank)
    combine(op, rank == 1 ? range(all, 0, length) : tensor, range(all, rank * length, (rank + 1) * length),
            tensor);
  finish_reduction(op, tensor, size_);
}

void Ring::all_reduce(const Tensor& tensor, ReduceOp op) const {
  const int64_t length = tensor.numel();
  if (tensor.device().is_cpu() && length * element_size(tensor.dtype()) * size_ <= cpu_short_bytes)
    return gather_and_reduce(tensor, op);
  int64_t longest_part = (length + size_ - 1) / size_;
  if (tensor.device().is_cpu())
    longest_part = std::min(longest_part, cpu_part_bytes / element_size(tensor.dtype()));
  const Tensor scratch = allocate({longest_part}, tensor.dtype(), tensor.device());
  for (int64_t begin = 0; begin < length; begin += longest_part * size_) {
    const Tensor piece = range(tensor, begin, std::min(length, begin + longest_part * size_));
    reduce_own_part(piece, op, scratch, {});
    all_gather(piece);
  }
}

void Ring::reduce_scatter(const Tensor& output, const Tensor& input, ReduceOp op) const {
  reduce_own_part(input, op, allocate_like(output, output.dtype()), output);
}

}  // namespace wick::dist
