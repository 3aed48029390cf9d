#include "wick/ops/image.h"

#include <algorithm>

#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

Window slide_along(Window window, bool ceil_mode) {
  const int64_t room = window.in + 2 * window.padding - window.dilation * (window.kernel - 1) - 1 +
                       (ceil_mode ? window.stride - 1 : 0);
  window.out = room < 0 ? 0 : room / window.stride + 1;
  // Rounding up may add a window, but not one that starts beyond the image.
  if (ceil_mode && (window.out - 1) * window.stride >= window.in + window.padding) --window.out;
  return window;
}

}  // namespace

void check_image(std::string_view op, const Tensor& x) {
  check_floating(op, {"input", x});
  if (x.dim() != 3 && x.dim() != 4) {
    fail(op, "input {} has {} dimensions, but [N, C, H, W] or [C, H, W] is expected", x.shape(), x.dim());
  }
  if (x.size(-3) == 0 || x.size(-2) == 0 || x.size(-1) == 0)
    fail(op, "input {} is empty, but only its batch may be", x.shape());
}

Tensor allocate_images(const Tensor& like, int64_t height, int64_t width, DType dtype) {
  return allocate({like.size(0), like.size(1), height, width}, dtype, like.device(),
                  MemoryFormat::channels_last);
}

void check_setting(std::string_view op, std::string_view name, Size2d value, int64_t lowest) {
  constexpr int64_t highest = INT32_MAX;
  if (std::min(value.height, value.width) < lowest || std::max(value.height, value.width) > highest) {
    fail(op, "{} is [{}, {}], but values from {} to {} are expected", name, value.height, value.width, lowest,
         highest);
  }
}

std::array<Window, 2> slide(std::string_view op, const Tensor& x, const WindowSettings& settings) {
  const auto& [kernel, stride, padding, dilation, ceil_mode] = settings;
  check_setting(op, "kernel size", kernel, 1);
  check_setting(op, "stride", stride, 1);
  check_setting(op, "padding", padding, 0);
  check_setting(op, "dilation", dilation, 1);
  const Window rows =
      slide_along({x.size(-2), 0, kernel.height, stride.height, padding.height, dilation.height}, ceil_mode);
  const Window columns =
      slide_along({x.size(-1), 0, kernel.width, stride.width, padding.width, dilation.width}, ceil_mode);
  if (rows.out < 1 || columns.out < 1) {
    fail(op, "input {} is {} x {} with its padding, but the kernel covers {} x {}", x.shape(),
         rows.in + 2 * rows.padding, columns.in + 2 * columns.padding, rows.dilation * (rows.kernel - 1) + 1,
         columns.dilation * (columns.kernel - 1) + 1);
  }
  return {rows, columns};
}

}  // namespace wick
