// Tensor: a shared handle to a strided array. Copying the handle copies no data, and `const` on a handle
// does not protect the elements. Views, conversions and reductions are methods; other maths is in ops/.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "wick/tensor/device.h"
#include "wick/tensor/dtype.h"
#include "wick/tensor/scalar.h"
#include "wick/tensor/shape.h"

namespace wick {

namespace nn {
class Layer;
}
class Operand;
class HookHandle;
struct ValuesAndIndices;
namespace detail {
struct TensorImpl;
}

/// The order of elements in memory. It never changes a shape or a value.
enum class MemoryFormat : uint8_t {
  contiguous,     ///< Row-major: the last dimension varies fastest.
  channels_last,  ///< Dimension 1 varies fastest: an [N, C, H, W] tensor lies as N, H, W, C.
};

struct BackwardOptions {
  bool retain_graph = false;
};
struct ReduceOptions {
  bool keepdim = false;
};
struct VarOptions {
  double correction = 1;
  bool keepdim = false;
};
struct TopkOptions {
  int64_t dim = -1;
  bool largest = true;
};

class Tensor {
 public:
  /// An undefined tensor, which stands for PyTorch's None.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  // Assigning rebinds a handle, so `x[0] = y` would do nothing, and does not compile. Write `x[0].copy_(y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  bool defined() const { return impl_ != nullptr; }

  const Shape& shape() const&;
  /// The strides count elements, not bytes.
  const Shape& strides() const&;
  // A temporary gives copies, so that `for (int64_t size : f(x).shape())` is safe.
  Shape shape() const&& { return shape(); }
  Shape strides() const&& { return strides(); }
  int64_t dim() const { return shape().size(); }
  int64_t size(int64_t dim) const;
  int64_t numel() const { return shape().numel(); }
  DType dtype() const;
  Device device() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const;

  /// The address of the first element; strides() places the others. Autograd does not see writes to it.
  void* data_ptr() const;
  /// The same, after checking that the elements are of type T.
  template <detail::Element T>
  T* data() const {
    return static_cast<T*>(checked_data(dtype_of<T>));
  }
  /// The only element, converted to T. An integer T must be able to hold it.
  template <class T = double>
  T item() const {
    using Limits = std::numeric_limits<T>;
    const bool is_bounded = Limits::is_integer && !std::is_same_v<T, bool>;
    return (is_bounded ? only_element_within(Limits::lowest(), Limits::max()) : only_element())
        .template to<T>();
  }
  /// Every element in row-major order, converted to T.
  template <detail::Element T>
  std::vector<T> to_vector() const {
    const Tensor host = packed_on_cpu(dtype_of<T>);
    return std::vector<T>(host.data<T>(), host.data<T>() + numel());
  }

  // Changes in place. Outside NoGrad they refuse tensors that need a gradient. `other` is broadcast.
  Tensor copy_(const Tensor& other) const;
  Tensor fill_(Scalar value) const;
  Tensor zero_() const { return fill_(0); }
  /// Adds `alpha * other`.
  Tensor add_(const Operand& other, Scalar alpha = 1) const;
  /// Subtracts `alpha * other`.
  Tensor sub_(const Operand& other, Scalar alpha = 1) const;
  Tensor mul_(const Operand& other) const;
  Tensor div_(const Operand& other) const;
  Tensor uniform_(double from = 0, double to = 1) const;
  Tensor normal_(double mean = 0, double std = 1) const;

  // Autograd, defined in autograd/.
  bool requires_grad() const;
  Tensor requires_grad_(bool requires_grad = true) const;
  bool is_leaf() const;
  /// The gradient, which is undefined until a backward pass reaches this leaf.
  Tensor grad() const;
  /// Pass `{}` to clear the gradient.
  void set_grad(const Tensor& grad) const;
  /// Makes backward passes fill grad() of a tensor that is not a leaf.
  void retain_grad() const;
  /// The same memory, outside the graph.
  Tensor detach() const;
  /// Adds this tensor's gradient to grad() of the leaves. `gradient` may be `{}` for a single element.
  void backward(const Tensor& gradient = {}, BackwardOptions options = {}) const;
  /// `hook` gets this tensor's whole gradient once in each pass, and returns its replacement or `{}`.
  HookHandle register_hook(std::function<Tensor(const Tensor& grad)> hook) const;
  /// `hook` gets this leaf once in each pass, as soon as its grad() is complete.
  HookHandle register_post_accumulate_grad_hook(std::function<void(const Tensor& leaf)> hook) const;

  // Views, defined in ops/. They share this tensor's memory; reshape copies when the strides force it to.
  /// One size may be -1.
  [[nodiscard]] Tensor reshape(const Shape& shape) const;
  [[nodiscard]] Tensor permute(const Shape& dims) const;
  [[nodiscard]] Tensor transpose(int64_t dim0, int64_t dim1) const;
  /// Python's `start:end:step` along `dim`.
  [[nodiscard]] Tensor slice(int64_t dim, int64_t start, int64_t end = std::numeric_limits<int64_t>::max(),
                             int64_t step = 1) const;
  [[nodiscard]] Tensor select(int64_t dim, int64_t index) const;
  [[nodiscard]] Tensor operator[](int64_t index) const { return select(0, index); }
  /// A size of -1 keeps that dimension.
  [[nodiscard]] Tensor expand(const Shape& shape) const;
  [[nodiscard]] Tensor squeeze(const Dims& dims = {}) const;
  [[nodiscard]] Tensor unsqueeze(int64_t dim) const;
  /// Pieces of `size`, of which the last may be shorter.
  [[nodiscard]] std::vector<Tensor> split(int64_t size, int64_t dim = 0) const;
  [[nodiscard]] std::vector<Tensor> split(const std::vector<int64_t>& sizes, int64_t dim = 0) const;
  [[nodiscard]] std::vector<Tensor> split(std::initializer_list<int64_t> sizes, int64_t dim = 0) const;
  /// At most `chunks` pieces of one size, of which the last may be shorter.
  [[nodiscard]] std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  [[nodiscard]] std::vector<Tensor> unbind(int64_t dim = 0) const;

  // Copies, defined in ops/.
  /// The elements where a bool `index` over the first dimensions is true, or the rows that an int64 one
  /// names.
  [[nodiscard]] Tensor operator[](const Tensor& index) const;
  /// Tiles this tensor so many times along each dimension. Further numbers add dimensions in front.
  [[nodiscard]] Tensor repeat(const Shape& repeats) const;

  // Conversions, defined in ops/. All but clone return this tensor when there is nothing to do.
  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor to(Device device) const;
  [[nodiscard]] Tensor contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  [[nodiscard]] Tensor clone() const;

  // Reductions, defined in ops/. NaN counts as the extreme, and the first of equal extremes is picked.
  Tensor sum(const Dims& dims = {}, ReduceOptions options = {}) const;
  Tensor mean(const Dims& dims = {}, ReduceOptions options = {}) const;
  Tensor var(const Dims& dims = {}, VarOptions options = {}) const;
  Tensor max() const;
  Tensor min() const;
  ValuesAndIndices max(int64_t dim, ReduceOptions options = {}) const;
  ValuesAndIndices min(int64_t dim, ReduceOptions options = {}) const;
  Tensor argmax() const;
  Tensor argmin() const;
  Tensor argmax(int64_t dim, ReduceOptions options = {}) const;
  Tensor argmin(int64_t dim, ReduceOptions options = {}) const;
  /// The results are sorted, best first. NaN counts as the largest value.
  ValuesAndIndices topk(int64_t k, TopkOptions options = {}) const;

 private:
  friend struct detail::TensorImpl;
  void* checked_data(DType wanted) const;
  Scalar only_element() const;
  Scalar only_element_within(long double lowest, long double highest) const;
  Tensor packed_on_cpu(DType dtype) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// A tensor or a plain number, so that one function takes either.
class Operand {
 public:
  Operand(Tensor tensor);
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  bool is_tensor() const { return tensor_.defined(); }
  /// The tensor, which is undefined if the operand is a number.
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  Tensor tensor_;
  Scalar number_ = 0;
};

/// Removes a hook when asked. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  void remove() const { remove_(); }

 private:
  friend class Tensor;
  friend class nn::Layer;
  explicit HookHandle(std::function<void()> remove) : remove_(std::move(remove)) {}

  std::function<void()> remove_;
};

/// PyTorch's layout: nested brackets, four decimals, and the middle left out past 1,000 elements.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace wick
