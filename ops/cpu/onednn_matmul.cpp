// The bfloat16 matrix product, on oneDNN.
#include <utility>

#include "wick/ops/cpu/onednn.h"
#include "wick/ops/cpu/onednn_primitive.h"
#include "wick/ops/kernels/matmul.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::cpu::onednn {
namespace {

constexpr auto bf16 = dnnl::memory::data_type::bf16;

/// An operand as oneDNN 2.6's fast kernels take it: dense matrices in a row, or one for the whole batch.
struct Matrices {
  explicit Matrices(const Tensor& x)
      : rows(x.size(-2)), columns(x.size(-1)), transposed(matrix_layout(x).transposed) {
    for (int64_t d = 0; d < x.dim() - 2; ++d) {
      if (x.shape()[d] > 1 && x.strides()[d] != 0) count = x.numel() / (rows * columns);
    }
  }

  /// `x`, or a copy if it has gaps.
  Tensor dense(const Tensor& x) const {
    const Tensor used =
        count > 1 ? x
                  : view::strided(x, {rows, columns}, {x.strides()[x.dim() - 2], x.strides()[x.dim() - 1]});
    return in_format(transposed ? view::transpose(used, -1, -2) : used, MemoryFormat::contiguous);
  }

  auto operator<=>(const Matrices&) const = default;

  int64_t count = 1;
  int64_t rows;
  int64_t columns;
  bool transposed;
};

struct Product {
  Matrices a;
  Matrices b;
  bool has_bias;
  bool accumulate;

  auto operator<=>(const Product&) const = default;
};

struct ProductPlan {
  Desc a;
  Desc b;
  Desc bias;
  Desc c;
  Desc scratchpad;
  dnnl::primitive product;
  /// These are empty unless `b` is packed first.
  Desc packed_b{};
  dnnl::reorder pack{};
};

std::optional<ProductPlan> plan_product(const Product& product) {
  const auto& [a, b, has_bias, accumulate] = product;
  const int64_t batch = std::max(a.count, b.count);
  const auto matrices = [&](int64_t count, int64_t rows, int64_t columns, bool transposed) {
    if (batch == 1) return Desc({rows, columns}, bf16, transposed ? Tag::ba : Tag::ab);
    return Desc({count, rows, columns}, bf16, transposed ? Tag::acb : Tag::abc);
  };
  const Desc left = matrices(a.count, a.rows, a.columns, a.transposed);
  const Desc right = matrices(b.count, b.rows, b.columns, b.transposed);
  const Desc bias = has_bias ? matrices(1, 1, b.columns, false) : Desc();
  const Desc c = matrices(batch, a.rows, b.columns, false);
  dnnl::post_ops post_ops;
  if (accumulate) post_ops.append_sum();
  // The kernel packs a plain `b` again for every 256 rows of `a` or so. From this many, packing it once is
  // quicker.
  constexpr int64_t least_rows_to_pack = 1024;
  const bool packs = batch == 1 && !a.transposed && a.rows >= least_rows_to_pack;
  const auto chosen = describe<dnnl::matmul>(
      std::tuple(left, packs ? Desc({b.rows, b.columns}, bf16, Tag::any) : right, bias, c), post_ops);
  if (!is_fast(chosen, DType::bfloat16)) return std::nullopt;
  ProductPlan plan{left, right, bias, c, chosen.scratchpad_desc(), dnnl::primitive(chosen)};
  if (packs) {
    plan.packed_b = chosen.weights_desc();
    plan.pack = dnnl::reorder(dnnl::reorder::primitive_desc(engine(), right, engine(), plan.packed_b));
  }
  return plan;
}

}  // namespace

bool multiply(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out) {
  // oneDNN tells layouts apart by their strides, which mean nothing for a single row or column.
  if (std::min({a.size(-2), a.size(-1), b.size(-1)}) < 2) return false;
  const Product product{Matrices(a), Matrices(b), bias.defined(), out.accumulate};
  // One operand at least must have the whole batch.
  if (std::max(product.a.count, product.b.count) * a.size(-2) * b.size(-1) != out.tensor.numel())
    return false;
  const ProductPlan* plan = find_plan("matmul", product, plan_product);
  if (plan == nullptr) return false;

  const Tensor left = product.a.dense(a);
  const Tensor right = product.b.dense(b);
  const Tensor scratchpad = buffer(plan->scratchpad);
  Arguments arguments{{DNNL_ARG_SRC, memory(plan->a, left)},
                      {DNNL_ARG_WEIGHTS, memory(plan->b, right)},
                      {DNNL_ARG_DST, memory(plan->c, out.tensor)},
                      {DNNL_ARG_SCRATCHPAD, memory(plan->scratchpad, scratchpad)}};
  if (bias.defined()) arguments.emplace(DNNL_ARG_BIAS, memory(plan->bias, bias));
  const Tensor packed = plan->pack ? buffer(plan->packed_b) : Tensor();
  if (plan->pack) {
    dnnl::memory& weights = arguments.at(DNNL_ARG_WEIGHTS);
    const dnnl::memory plain = std::exchange(weights, memory(plan->packed_b, packed));
    execute("matmul", plan->pack, {{DNNL_ARG_FROM, plain}, {DNNL_ARG_TO, weights}});
  }
  execute("matmul", plan->product, arguments);
  return true;
}

}  // namespace wick::cpu::onednn
