#include "wick/nn/models/window_shift.h"

#include "wick/ops/reorder.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/view.h"

namespace wick::nn::models {
namespace {

/// Those of further sizes are made in each call, so that images of many sizes do not fill the memory.
constexpr size_t most_kept_shifts = 16;

}  // namespace

// It uploads nothing, so it can be captured, and it calls no op that a record would show.
WindowShift::WindowShift(const Windows& windows, const Tensor& like) : windows_(windows) {
  const int64_t side = windows.side;
  const int64_t tokens = side * side;
  const TensorOptions places{DType::int64, like.device()};
  // By the row and the column of the window, of the query, and of the key.
  const Tensor mask =
      zeros({windows.rows, windows.columns, side, side, side, side}, {like.dtype(), like.device()});
  const Tensor in_map = zeros({windows.rows, windows.columns, side, side}, places);
  const Tensor in_windows = zeros({windows.rows * side, windows.columns * side}, places);
  for (const int64_t axis : {0, 1}) {
    const int64_t count = mask.size(axis);
    // A map is not shifted in a direction in which it has one window.
    const int64_t shift = count > 1 ? side / 2 : 0;
    const Tensor last = view::slice(mask, axis, count - 1, count);
    const int64_t seam = side - shift;
    for (const int64_t before : {2, 4})
      view::slice(view::slice(last, before + axis, 0, seam), 6 - before + axis, seam, side).fill_(-100);

    for (int64_t place = 0; place < count * side; ++place) {
      const int64_t window = place / side;
      const int64_t within = place % side;
      const int64_t source = (place + shift) % (count * side);
      view::select(view::select(in_map, 2 + axis, within), axis, window)
          .add_(source * in_windows.strides()[axis]);
      view::select(in_windows, axis, source)
          .add_(window * in_map.strides()[axis] + within * in_map.strides()[2 + axis]);
    }
  }
  mask_ = view::reshape(mask, {-1, 1, tokens, tokens});
  in_map_ = view::reshape(in_map, {-1});
  in_windows_ = view::reshape(in_windows, {-1});
}

bool WindowShift::serves(const Windows& windows, const Tensor& like) const {
  return windows.rows == windows_.rows && windows.columns == windows_.columns &&
         like.dtype() == mask_.dtype() && like.device() == mask_.device();
}

Tensor WindowShift::split(const Tensor& tokens) const {
  const int64_t batch = tokens.size(0);
  const int64_t width = tokens.size(3);
  return reorder(tokens.reshape({batch, in_map_.numel(), width}), 1, in_map_, in_windows_)
      .reshape({batch, mask_.size(0), mask_.size(2), width});
}

Tensor WindowShift::join(const Tensor& groups) const {
  const int64_t batch = groups.size(0);
  const int64_t width = groups.size(3);
  return reorder(groups.reshape({batch, in_map_.numel(), width}), 1, in_windows_, in_map_)
      .reshape({batch, windows_.rows * windows_.side, windows_.columns * windows_.side, width});
}

WindowShift WindowShifts::get(const Windows& windows, const Tensor& like) {
  const std::scoped_lock lock(mutex_);
  for (const WindowShift& shift : kept_) {
    if (shift.serves(windows, like)) return shift;
  }
  WindowShift shift(windows, like);
  // A kept shift must be whole before any stream reads it, and a graph that is being recorded cannot wait.
  if (kept_.size() < most_kept_shifts && !cuda::is_recording_graph()) {
    if (like.device().is_cuda()) cuda::Stream::current(like.device()).synchronize();
    kept_.push_back(shift);
  }
  return shift;
}

}  // namespace wick::nn::models
