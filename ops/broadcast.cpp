#include "wick/ops/broadcast.h"

#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

int priority(const Operand& operand) {
  if (!operand.is_tensor()) return 0;
  return operand.tensor().dim() == 0 ? 1 : 2;
}

DType dtype_in_promotion(const Operand& operand) {
  if (operand.is_tensor()) return operand.tensor().dtype();
  return is_floating(operand.number().dtype()) ? DType::float32 : operand.number().dtype();
}

int64_t distinct_elements(const Tensor& tensor) {
  int64_t count = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) count *= tensor.strides()[d] == 0 ? 1 : tensor.shape()[d];
  return count;
}

}  // namespace

DType result_type(const Operand& a, const Operand& b) {
  const DType left = dtype_in_promotion(a);
  const DType right = dtype_in_promotion(b);
  // DType lists its types from the narrowest to the widest.
  if (priority(a) == priority(b) || category(left) != category(right)) return std::max(left, right);
  return priority(a) > priority(b) ? left : right;
}

void check_selectable(std::string_view op, const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (!operand->is_tensor()) check_fits(op, operand->number(), result_type(a, b));
  }
}

void check_subtractable(std::string_view op, const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (operand->is_tensor() && operand->tensor().dtype() == DType::boolean)
      fail(op, "operand {} is bool, but a number type is expected: use ~ or to()", operand->tensor().shape());
  }
}

Tensor broadcast_result(std::string_view op, std::initializer_list<Operand> operands, DType dtype) {
  Tensor largest;
  Shape shape;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const Tensor& tensor = operand.tensor();
    if (!largest.defined()) largest = tensor;
    check_same_device(op, {{"operand", largest}, {"operand", tensor}});
    shape = broadcast_shapes(op, shape, tensor.shape());
    if (distinct_elements(tensor) > distinct_elements(largest)) largest = tensor;
  }
  if (!largest.defined()) fail(op, "got only plain numbers, but at least one operand must be a tensor");
  return allocate_like(view::expand(largest, shape), dtype);
}

Operand expanded(const Operand& operand, const Tensor& result) {
  if (!operand.is_tensor() || operand.tensor().shape() == result.shape()) return operand;
  return view::expand(operand.tensor(), result.shape());
}

Tensor sum_to(const Tensor& grad, const Shape& shape) {
  if (grad.shape() == shape) return grad;
  const int64_t added = grad.dim() - shape.size();
  Dims dims;
  for (int64_t d = 0; d < grad.dim(); ++d) {
    if (d < added || shape[d - added] != grad.shape()[d]) dims.push_back(d);
  }
  return view::reshape(grad.sum(dims, {.keepdim = true}), shape);
}

}  // namespace wick
