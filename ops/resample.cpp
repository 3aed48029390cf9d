#include "wick/ops/resample.h"

#include "wick/autograd/function.h"
#include "wick/ops/image.h"
#include "wick/ops/kernels/second_path.h"
#include "wick/tensor/layout.h"

namespace wick {

Tensor resample(std::string_view name, const Tensor& x, const ResampleAxis& rows,
                const ResampleAxis& columns) {
  return on_batch(x, [&](const Tensor& batch) {
    const Tensor y = allocate_images(batch, rows.window.out, columns.window.out, x.dtype());
    const auto& kernel = kernels_for<ResampleKernels>(batch, rows, columns);
    kernel.forward(rows, columns, in_format(batch, MemoryFormat::channels_last), y);
    return autograd::record(name, y, {batch}, {}, [&kernel, rows, columns](autograd::Backward& b) {
      const Tensor grad = in_format(b.grad(), MemoryFormat::channels_last);
      const Tensor out = allocate_images(grad, rows.window.in, columns.window.in, grad.dtype());
      kernel.backward(rows, columns, grad, out);
      b.set(0, out);
    });
  });
}

Tensor resample_to(std::string_view name, const Tensor& x, ResampleAxis::Kind kind, Size2d size,
                   double step) {
  check_setting(name, "size", size, 1);
  return resample(name, x, {kind, {x.size(-2), size.height, 1, 1, 0, 1}, step},
                  {kind, {x.size(-1), size.width, 1, 1, 0, 1}, step});
}

}  // namespace wick
