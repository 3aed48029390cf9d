#include "wick/tensor/cuda/transfer.h"

#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda/memory.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/cuda/stream.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cuda {
namespace {

/// Larger uploads, such as whole data sets, are rare, and not worth keeping pinned memory for.
constexpr int64_t largest_staged_upload = int64_t{256} << 20;

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype()); }

/// The form in which a tensor is copied: dense in the target's order, and in the narrower of the two types.
struct Staging {
  Staging(const Tensor& target, const Tensor& source)
      : shape(target.shape()),
        order(dim_order(target)),
        dtype(element_size(source.dtype()) < element_size(target.dtype()) ? source.dtype() : target.dtype()) {
    // An int64 source is as wide as a float64 target, and travels as it is, since a GPU has no float64.
    if (dtype == DType::float64) dtype = source.dtype();
  }

  bool fits(const Tensor& tensor) const {
    return tensor.dtype() == dtype && has_strides(tensor, dense_strides(shape, order));
  }

  /// The tensor itself if it has this form, or else new memory on its device.
  Tensor place_for(const Tensor& tensor) const {
    return fits(tensor) ? tensor : allocate(shape, order, dtype, tensor.device());
  }

  Tensor packed(const Tensor& source) const {
    Tensor place = place_for(source);
    if (!is_same(place, source)) copy_into(place, source);
    return place;
  }

  Tensor pinned(const Tensor& source) const {
    Tensor place = view::strided(empty_pinned(shape, dtype), shape, dense_strides(shape, order));
    copy_into(place, source);
    return place;
  }

  Shape shape;
  Shape order;
  DType dtype;
};

void copy_with_host(const Tensor& target, const Tensor& source) {
  const bool is_upload = target.device().is_cuda();
  refuse_in_capture(is_upload ? "copy from the host, as tensor(), arange() and set_lr() do"
                              : "read a value on the host");
  const Device device = is_upload ? target.device() : source.device();
  const Tensor& on_host = is_upload ? source : target;
  // A copy with pageable memory waits for its stream inside the call.
  if (!is_pinned(on_host)) poll_until_done(Stream::current(device));
  const Queue queue("copy", device);
  const cudaMemcpyKind kind = is_upload ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
  check(
      cudaMemcpyAsync(borrow_address(target), borrow_address(source), bytes_of(target), kind, queue.stream()),
      "copy");
  Stream::current(device).record_use(on_host);
}

/// The copy runs on the source's stream. It follows the target's earlier work, and precedes its later work.
void copy_between_gpus(const Tensor& target, const Tensor& source) {
  refuse_in_capture("copy between GPUs");
  const Stream sender = Stream::current(source.device());
  const Stream receiver = Stream::current(target.device());
  sender.wait_stream(receiver);
  const Queue queue("copy", source.device());
  check(cudaMemcpyPeerAsync(borrow_address(target), target.device().index(), borrow_address(source),
                            source.device().index(), bytes_of(target), queue.stream()),
        "copy");
  receiver.wait_stream(sender);
}

}  // namespace

void transfer(const Tensor& target, const Tensor& source) {
  require_available(source.device());
  if (target.numel() == 0) return;
  const Staging staging(target, source);
  const Tensor arrived = staging.place_for(target);
  if (source.device().is_cuda() && target.device().is_cuda()) {
    copy_between_gpus(arrived, staging.packed(source));
  } else if (source.device().is_cpu() && bytes_of(arrived) <= largest_staged_upload) {
    // The upload goes through pinned memory, so that the host need not wait and the source may change.
    copy_with_host(arrived, staging.pinned(source));
  } else {
    const Tensor sent = staging.packed(source);
    copy_with_host(arrived, sent);
    Stream::current(source.device().is_cuda() ? source.device() : target.device()).synchronize();
  }
  if (!is_same(arrived, target)) copy_into(target, arrived);
}

void copy_async(const Tensor& target, const Tensor& source) {
  constexpr std::string_view op = "copy_async";
  check_defined(op, {"the source", source});
  check_same_dtype(op, {{"the target", target}, {"the source", source}});
  if (!(is_pinned(target) && source.device().is_cuda()) &&
      !(is_pinned(source) && target.device().is_cuda())) {
    fail(op, "got a target on {} and a source on {}, but expects one on a GPU and one from empty_pinned()",
         target.device(), source.device());
  }
  if (target.shape() != source.shape() || !is_dense(target) || !has_strides(source, target.strides())) {
    fail(op,
         "the target is {} with strides {} and the source {} with strides {}, but both must be alike and "
         "dense",
         target.shape(), target.strides(), source.shape(), source.strides());
  }
  in_place_source(op, target, source);
  begin_in_place(op, target);
  if (target.numel() > 0) copy_with_host(target, source);
}

}  // namespace wick::cuda
