// Matrix products on cuBLASLt. It is column-major, so it is asked for the transpose: out' = b' a'.
#include "wick/ops/kernels/matmul.h"

#include <map>
#include <optional>

#include "wick/ops/cuda/cublas_lt_functions.h"
#include "wick/ops/cuda/epilogue.h"
#include "wick/ops/cuda/library.h"
#include "wick/ops/cuda/matmul.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace cuda {
namespace {

/// What NVIDIA advises for Hopper.
constexpr uint64_t workspace_bytes = uint64_t{32} << 20U;
/// What cuBLASLt assumes unless it is told less.
constexpr int64_t full_alignment = 256;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("matmul", "cuBLASLt reports {}: {}", cublasLtGetStatusName(status), cublasLtGetStatusString(status));
}

/// A batch of matrices as cuBLASLt finds it in memory: `rows` counts the adjacent elements.
struct Stored {
  explicit Stored(const Tensor& x)
      : dtype(x.dtype()),
        transposed(matrix_layout(x).transposed),
        rows(x.size(transposed ? 1 : 2)),
        columns(x.size(transposed ? 2 : 1)),
        leading(matrix_layout(x).leading),
        batch(x.size(0)),
        batch_stride(batch > 1 ? x.strides()[0] : 0),
        alignment(static_cast<uint32_t>(alignment_of(x, full_alignment))) {
    while (batch_stride * element_size(x.dtype()) % alignment != 0) alignment /= 2;
  }
  auto operator<=>(const Stored&) const = default;

  DType dtype;
  bool transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch;
  int64_t batch_stride;
  uint32_t alignment;
};

/// `first` and `second` are cuBLASLt's A and B.
struct Problem {
  Stored first;
  Stored second;
  Stored out;
  bool has_bias;
  bool allow_tf32;

  auto operator<=>(const Problem&) const = default;
};

/// Owns a descriptor. Destroying one only frees host memory, and cannot fail for one that was created.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

template <class Setter, class Descriptor, class Name, class T>
void set(Setter setter, const Descriptor& descriptor, Name name, const T& value) {
  check(setter(descriptor.get(), name, static_cast<const void*>(&value), sizeof(T)));
}

Owned<cublasLtMatrixLayout_t> describe(const Stored& matrix) {
  auto layout = make(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
                     matrix.dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F, matrix.rows, matrix.columns,
                     matrix.leading);
  if (matrix.batch > 1) {
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<int32_t>(matrix.batch));
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        matrix.batch_stride);
  }
  return layout;
}

class Plan {
 public:
  Plan(cublasLtHandle_t handle, const Problem& problem, const Tensor& bias)
      : operation_(make(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                        problem.allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        first_(describe(problem.first)),
        second_(describe(problem.second)),
        out_(describe(problem.out)) {
    set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_TRANSA,
        problem.first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_TRANSB,
        problem.second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (problem.has_bias)
      set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    point_at(bias);

    const auto preference = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, preference, name, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.first.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.second.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out.alignment);
    // Otherwise a split sum may be gathered in bfloat16.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    cublasLtMatmulHeuristicResult_t result{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, operation_.get(), first_.get(), second_.get(), out_.get(),
                                       out_.get(), preference.get(), 1, &result, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    if (status == CUBLAS_STATUS_SUCCESS && found > 0) algorithm_ = result.algo;
  }

  bool has_algorithm() const { return algorithm_.has_value(); }
  void drop_algorithm() { algorithm_.reset(); }

  /// Without an algorithm cuBLASLt picks one itself, for operands of full_alignment.
  [[nodiscard]] cublasStatus_t run(cublasLtHandle_t handle, cudaStream_t stream, const Tensor& a,
                                   const Tensor& b, const Tensor& bias, const GradOut& out) const {
    point_at(bias);
    const Tensor workspace = allocate({workspace_bytes}, DType::uint8, a.device());
    const float alpha = 1;
    const float beta = out.accumulate ? 1 : 0;
    void* result = borrow_address(out.tensor);
    return cublasLtMatmul(handle, operation_.get(), &alpha, borrow_address(b), first_.get(),
                          borrow_address(a), second_.get(), &beta, result, out_.get(), result, out_.get(),
                          algorithm_ ? &*algorithm_ : nullptr, borrow_address(workspace), workspace_bytes,
                          stream);
  }

 private:
  void point_at(const Tensor& bias) const {
    if (bias.defined())
      set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          borrow_address(bias));
  }

  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> first_;
  Owned<cublasLtMatrixLayout_t> second_;
  Owned<cublasLtMatrixLayout_t> out_;
  std::optional<cublasLtMatmulAlgo_t> algorithm_;
};

struct Library {
  Library() { check(cublasLtCreate(&handle)); }

  Plan& plan(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& out) {
    const Problem problem{Stored(b), Stored(a), Stored(out), bias.defined(),
                          a.dtype() == DType::float32 && settings().matmul_tf32};
    return plans.try_emplace(problem, handle, problem, bias).first->second;
  }

  cublasLtHandle_t handle = nullptr;
  std::map<Problem, Plan> plans;
};

/// A row-major copy, unless the tensor is fully aligned already.
Tensor aligned(const Tensor& x) {
  if (!x.defined() || alignment_of(x, full_alignment) == full_alignment) return x;
  Tensor copy = allocate(x.shape(), x.dtype(), x.device());
  copy_into(copy, x);
  return copy;
}

}  // namespace

void product(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out) {
  const PerDevice<Library> library("matmul", a.device());
  // The heuristic cannot be told of the bias's alignment, and its answer is cached.
  const Tensor offset = aligned(bias);
  if (Plan& plan = library->plan(a, b, offset, out.tensor); plan.has_algorithm()) {
    const cublasStatus_t status = plan.run(library->handle, library.stream(), a, b, offset, out);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) return check(status);
    // An algorithm that the heuristic offered may still turn the operands down.
    plan.drop_algorithm();
  }
  if (bias.defined()) fill_with_bias(out.tensor, bias);
  const Tensor left = aligned(a);
  const Tensor right = aligned(b);
  const Tensor result = aligned(out.tensor);
  const Plan& plain = library->plan(left, right, {}, result);
  check(plain.run(library->handle, library.stream(), left, right, {},
                  {result, out.accumulate || bias.defined()}));
  if (borrow_address(result) != borrow_address(out.tensor)) copy_into(out.tensor, result);
}

namespace {

struct CudaMatmul final : MatmulKernels {
  bool takes_nested_batches() const override { return false; }

  void multiply(const Tensor& a, const Tensor& b, const Epilogue& epilogue,
                const GradOut& out) const override {
    if (out.tensor.numel() == 0) return;
    const Tensor& sum = epilogue.input_for(out.tensor);
    if (a.size(2) > 0) {
      product(a, b, epilogue.bias, {sum, out.accumulate});
    } else if (!out.accumulate) {
      fill_with_bias(sum, epilogue.bias);
    }
    EpilogueKernels::cuda().forward(sum, epilogue, out.tensor);
  }
};

}  // namespace
}  // namespace cuda

const MatmulKernels& MatmulKernels::cuda() { return instance<cuda::CudaMatmul>; }

}  // namespace wick
