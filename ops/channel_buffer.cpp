#include "wick/ops/channel_buffer.h"

#include <utility>

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

thread_local ChannelBuffer* newest = nullptr;

Tensor channels_of(const Tensor& x, int64_t first, int64_t last) { return view::slice(x, 1, first, last); }

}  // namespace

ChannelBuffer::ChannelBuffer(const Tensor& x, int64_t room) : outer_(newest), joined_(x) {
  if (room > 0 && x.defined() && x.dim() == 4 && x.numel() > 0 && is_floating(x.dtype())) {
    Shape shape = x.shape();
    shape[1] += room;
    buffer_ = allocate(shape, x.dtype(), x.device(), MemoryFormat::channels_last);
    statistics_ = allocate({2, shape[1]}, compute_dtype(x.dtype()), x.device());
    joined_ = channels_of(buffer_, 0, 0);
    joined_ = extend(x);
  }
  newest = this;
}

ChannelBuffer::~ChannelBuffer() { newest = outer_; }

bool ChannelBuffer::fits(const Tensor& more) const {
  if (!buffer_.defined() || !more.defined() || more.dim() != 4) return false;
  Shape shape = more.shape();
  shape[1] = buffer_.size(1);
  // A hook may have pointed the joined tensor at other memory.
  return shape == buffer_.shape() && joined_.size(1) + more.size(1) <= shape[1] &&
         more.dtype() == buffer_.dtype() && more.device() == buffer_.device() &&
         impl(joined_).storage == impl(buffer_).storage;
}

void ChannelBuffer::append(const Tensor& more) {
  if (!fits(more)) buffer_ = {};
  joined_ = buffer_.defined() ? extend(more) : cat({joined_, more}, 1);
}

Tensor ChannelBuffer::extend(const Tensor& more) {
  if (graph::is_watched())
    return graph::call("cat", {joined_, more}, {{"dim", int64_t{1}}}, [&] { return extend(more); });
  const int64_t first = joined_.size(1);
  const int64_t last = first + more.size(1);
  // No view so far reaches these channels, so this is no change in place.
  copy_into(channels_of(buffer_, first, last), more);
  return autograd::record("cat", channels_of(buffer_, 0, last), {joined_, more}, {},
                          [first, last](autograd::Backward& b) {
                            b.set(0, channels_of(b.grad(), 0, first));
                            b.set(1, channels_of(b.grad(), first, last));
                          });
}

bool ChannelBuffer::find_statistics(const BatchNormKernels& kernel, const Tensor& x, Normalization& norm,
                                    const RunningStatistics& running) {
  if (newest == nullptr || !newest->buffer_.defined() || !is_same(x, newest->joined_)) return false;
  const Storage& storage = *impl(x).storage;
  const int64_t channels = x.size(1);
  if (&storage != impl(newest->buffer_).storage.get() || storage.version != 0 || storage.is_exposed ||
      newest->known_ == channels)
    return false;
  const Tensor statistics = channels_of(newest->statistics_, 0, channels);
  norm.mean = view::select(statistics, 0, 0);
  norm.var = view::select(statistics, 0, 1);
  const int64_t known = std::exchange(newest->known_, channels);
  kernel.statistics(as_rows(channels_of(x, known, channels)), norm.mean, norm.var, running);
  return true;
}

}  // namespace wick
