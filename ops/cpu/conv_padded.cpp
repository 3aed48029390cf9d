// Channels that fill no panel are padded with zeros, where Wick's own kernels gain more than the copies cost.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/panel_product.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cpu {
namespace {

/// Room for an image, filters or a bias, with these sizes in its first two dimensions.
Tensor room_for(const Tensor& tensor, int64_t first, int64_t second) {
  if (tensor.dim() == 1) return allocate({first}, tensor.dtype(), tensor.device());
  return allocate({first, second, tensor.size(2), tensor.size(3)}, tensor.dtype(), tensor.device(),
                  MemoryFormat::channels_last);
}

/// The part of `room` that stands for `tensor`.
Tensor corner(const Tensor& room, const Tensor& tensor) {
  const Tensor rows = view::slice(room, 0, 0, tensor.size(0));
  return tensor.dim() == 1 ? rows : view::slice(rows, 1, 0, tensor.size(1));
}

Tensor pad(const Tensor& tensor, int64_t first, int64_t second = 0) {
  if (!tensor.defined()) return tensor;
  Tensor room = room_for(tensor, first, second);
  if (room.shape() == tensor.shape()) return tensor;
  CopyKernels::cpu().fill(room, 0);
  copy_into(corner(room, tensor), tensor);
  return room;
}

/// Calls `write` on a padded result, and then copies or adds its real channels to `out`.
template <class Write>
void unpad(const GradOut& out, int64_t first, int64_t second, const Write& write) {
  if (out.tensor.size(0) == first && out.tensor.size(1) == second) return write(out);
  const Tensor room = room_for(out.tensor, first, second);
  write(GradOut{room});
  if (out.accumulate) return CopyKernels::cpu().add(out.tensor, corner(room, out.tensor), 1);
  copy_into(out.tensor, corner(room, out.tensor));
}

struct Padded final : ConvAlgorithm {
  bool takes(const ConvShape& shape, ConvPass /*pass*/) const override { return shape.groups == 1; }

  bool takes_bfloat16() const override { return true; }

  void forward(const ConvShape& given, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const Tensor& y) const override {
    const ConvShape shape = with_whole_panels(given);
    unpad({y}, shape.batch, shape.out_channels, [&](const GradOut& out) {
      choose(shape, ConvPass::forward, x.dtype())
          .forward(shape, pad(x, shape.batch, shape.in_channels),
                   pad(weight, shape.out_channels, shape.in_channels), pad(bias, shape.out_channels),
                   out.tensor);
    });
  }

  void input_gradient(const ConvShape& given, const Tensor& grad, const Tensor& weight,
                      const GradOut& result) const override {
    const ConvShape shape = with_whole_panels(given);
    unpad(result, shape.batch, shape.in_channels, [&](const GradOut& out) {
      choose(shape, ConvPass::input_gradient, grad.dtype())
          .input_gradient(shape, pad(grad, shape.batch, shape.out_channels),
                          pad(weight, shape.out_channels, shape.in_channels), out);
    });
  }

  void weight_gradient(const ConvShape& given, const Tensor& grad, const Tensor& x,
                       const GradOut& result) const override {
    const ConvShape shape = with_whole_panels(given);
    unpad(result, shape.out_channels, shape.in_channels, [&](const GradOut& out) {
      choose(shape, ConvPass::weight_gradient, x.dtype())
          .weight_gradient(shape, pad(grad, shape.batch, shape.out_channels),
                           pad(x, shape.batch, shape.in_channels), out);
    });
  }
};

}  // namespace

ConvShape with_whole_panels(ConvShape shape) {
  for (int64_t* channels : {&shape.in_channels, &shape.out_channels}) {
    while (panel_width(*channels) == 0) ++*channels;
  }
  return shape;
}

const ConvAlgorithm& ConvAlgorithm::padded() { return instance<Padded>; }

}  // namespace wick::cpu
