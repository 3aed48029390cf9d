// One transform on an image and its mask. The mask replays each step that moves pixels, with the same draws.
#include <cstring>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "Transform";

/// Runs one step on a mask that is held as bytes, in which 0 is the fill.
struct MoveMask {
  Tensor operator()(const step::RandAugment& augment) const { return moved(choose_ops(augment, size())); }
  Tensor operator()(const step::TrivialAugmentWide& augment) const {
    return moved(choose_ops(augment, size()));
  }

  template <class Kind>
  Tensor operator()(const Kind& given) const {
    Kind step = given;
    if constexpr (requires { step.options.fill; }) step.options.fill = 0;
    if constexpr (requires { step.options.interpolation; })
      step.options.interpolation = InterpolationMode::nearest;
    return apply_steps(std::array{Step(std::move(step))}, bytes);
  }

  Tensor moved(const std::vector<AugmentOp>& ops) const {
    Tensor result = bytes;
    for (const AugmentOp& chosen : ops) {
      if (chosen.moves_pixels()) result = apply_op(result, chosen, InterpolationMode::nearest, 0);
    }
    return result;
  }

  Size2d size() const { return {bytes.size(1), bytes.size(2)}; }

  const Tensor& bytes;
};

/// Flips, in each element of a dense tensor, the bits that are set in `value`. Elements that equal it become
/// bytes of 0, and a second call undoes the first.
void toggle_bits(const Tensor& dense, const Tensor& value) {
  const auto toggle = [&]<class Word>(Word bits) {
    std::memcpy(&bits, value.data_ptr(), sizeof bits);
    auto* const words = static_cast<Word*>(dense.data_ptr());
    for (int64_t i = 0, count = dense.numel(); i < count; ++i) words[i] ^= bits;
  };
  const int64_t size = element_size(dense.dtype());
  if (size == 1) toggle(uint8_t{});
  if (size == 2) toggle(uint16_t{});
  if (size == 4) toggle(uint32_t{});
  if (size == 8) toggle(uint64_t{});
}

/// The memory of a dense image, as an image with a channel for each byte of a pixel. It does not own it.
Tensor as_bytes(const Tensor& dense) {
  const int64_t channels = dense.size(0) * element_size(dense.dtype());
  return view::permute(
      from_blob(dense.data_ptr(), {dense.size(1), dense.size(2), channels}, {.dtype = DType::uint8}),
      {2, 0, 1});
}

void check_mask(const Tensor& image, const Tensor& mask) {
  check_defined(op, {"the image", image});
  check_defined(op, {"the mask", mask});
  if (image.dim() != 3 || mask.dim() < 2 || mask.dim() > 3 || mask.numel() == 0 ||
      mask.size(-2) != image.size(1) || mask.size(-1) != image.size(2)) {
    fail(op, "the image is {} and the mask {}, but [C, H, W] and a mask [H, W] or [K, H, W] are expected",
         image.shape(), mask.shape());
  }
  if (!mask.device().is_cpu())
    fail(op, "the mask is on {}, but transforms take masks on the CPU", mask.device());
}

}  // namespace

Sample Transform::operator()(const Tensor& image, const Tensor& mask, double mask_fill) const {
  check_mask(image, mask);
  const Tensor fill = in_dtype(full({}, mask_fill, {DType::float64}), mask.dtype());
  if (!is_floating(mask.dtype()) && fill.item() != mask_fill)
    fail(op, "mask_fill is {}, but the mask is {}, which cannot hold it", mask_fill, mask.dtype());
  const Tensor planes = mask.dim() == 2 ? view::unsqueeze(mask, 0) : mask;
  // As bytes, a mask of any type takes the ops that images have, and keeps its exact values.
  const Tensor dense = new_image(planes.size(0), {planes.size(1), planes.size(2)}, mask.dtype());
  copy_into(dense, planes);
  toggle_bits(dense, fill);

  Tensor current = image;
  Tensor bytes = as_bytes(dense);
  for (const Step& step : Steps::of(*this)) {
    if (is<step::Lambda>(step))
      fail(op,
           "a mask cannot follow a Lambda, which may move pixels; call its function on the image yourself");
    const bool draws =
        !is<step::Pad, step::CenterCrop, step::Resize, step::Grayscale, step::ToTensor, step::Normalize>(
            step);
    const RandomKey key = draws ? next_host_key() : RandomKey{};
    {
      const OwnSequence sequence(key);
      current = apply_steps({&step, 1}, current);
    }
    if (is<step::ColorJitter, step::Grayscale, step::ToTensor, step::Normalize, step::RandomErasing>(step))
      continue;
    const OwnSequence again(key);
    bytes = std::visit(MoveMask{bytes}, step);
  }

  const Tensor moved = new_image(planes.size(0), {bytes.size(1), bytes.size(2)}, mask.dtype());
  copy_into(as_bytes(moved), bytes);
  toggle_bits(moved, fill);
  return {current, mask.dim() == 2 ? view::select(moved, 0, 0) : moved};
}

}  // namespace wick::data
