// cuBLASLt's heuristic and product, over the real library's descriptors.
#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <cstdio>

#include "tests/cuda_emulator/libraries/library_call.h"
#include "tests/cuda_emulator/libraries/product.h"
#include "tests/cuda_emulator/runtime/capture.h"
#include "tests/cuda_emulator/state.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
EMULATOR_WRAPS(cublasLtCreate);
EMULATOR_WRAPS(cublasLtDestroy);
EMULATOR_WRAPS(cublasLtMatmulAlgoGetHeuristic);
EMULATOR_WRAPS(cublasLtMatmul);

using namespace emulator;

namespace {

/// A handle holds only its device.
using LtHandles = Handles<cublasLtHandle_t, const int, CUBLAS_STATUS_NOT_INITIALIZED>;

/// The widest access of a kernel, and so the most alignment that one can need.
constexpr uint32_t vector_bytes = 16;

template <class Body>
cublasStatus_t lt_call(const char* function, const Body& body) {
  const std::lock_guard lock(state().mutex);
  const auto failed = [&](cublasStatus_t status, const std::string& reason) {
    set_last_message(function, reason);
    fmt::print(stderr, "CUDA emulator: {}\n", last_message());  // The library has no call that tells why.
    return status;
  };
  try {
    check_injected(function, CUBLAS_STATUS_INTERNAL_ERROR);
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal<cublasStatus_t>& refusal) {
    return failed(refusal.status, refusal.reason);
  } catch (const Refusal<cudaError_t>& refusal) {
    const bool invalid = refusal.status == cudaErrorInvalidValue;
    return failed(invalid ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_EXECUTION_FAILED, refusal.reason);
  }
}

template <class T, class Descriptor, class Attribute>
T read(cublasStatus_t (*get)(Descriptor, Attribute, void*, size_t, size_t*), Descriptor descriptor,
       Attribute name) {
  T value{};
  size_t written = 0;
  if (descriptor == nullptr ||
      get(descriptor, name, static_cast<void*>(&value), sizeof value, &written) != CUBLAS_STATUS_SUCCESS) {
    refuse(CUBLAS_STATUS_INVALID_VALUE, "a descriptor is null or invalid");
  }
  return value;
}
template <class T>
T read(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return read<T>(cublasLtMatrixLayoutGetAttribute, layout, name);
}
template <class T>
T read(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
  return read<T>(cublasLtMatmulDescGetAttribute, operation, name);
}
template <class T>
T read(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name) {
  return read<T>(cublasLtMatmulPreferenceGetAttribute, preference, name);
}

/// A view of [1, batch, columns, rows], after the transposition, if any.
View matrix(const char* name, cublasLtMatrixLayout_t layout, int32_t operation = CUBLAS_OP_N) {
  const auto type = read<uint32_t>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
  if ((type != CUDA_R_32F && type != CUDA_R_16BF) ||
      read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) != CUBLASLT_ORDER_COL) {
    refuse(CUBLAS_STATUS_NOT_SUPPORTED, "{}: only column-major float32 and bfloat16 are emulated", name);
  }
  const auto rows = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
  const auto columns = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS);
  const auto leading = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD);
  const auto batch = read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  const auto batch_stride = read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  if (std::min<int64_t>({rows, columns, batch}) < 1 || std::max({rows, columns, leading}) > INT32_MAX ||
      batch_stride < 0) {
    refuse(CUBLAS_STATUS_NOT_SUPPORTED, "{} is {} of {} x {}, {} apart: empty, too large or reversed", name,
           batch, rows, columns, batch_stride);
  }
  if (leading < rows) {
    refuse(CUBLAS_STATUS_INVALID_VALUE, "{} has {} rows, but a leading dimension of {}", name, rows, leading);
  }
  const Element element = type == CUDA_R_32F ? Element::float32 : Element::bfloat16;
  if (operation == CUBLAS_OP_N) return {element, {1, batch, columns, rows}, {0, batch_stride, leading, 1}};
  return {element, {1, batch, rows, columns}, {0, batch_stride, 1, leading}};
}

/// D = alpha * A * B + beta * C + bias, with A of m x k and B of k x n.
struct Problem {
  Problem(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a_layout, cublasLtMatrixLayout_t b_layout,
          cublasLtMatrixLayout_t c_layout, cublasLtMatrixLayout_t d_layout)
      : a(matrix("A", a_layout, read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA))),
        b(matrix("B", b_layout, read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB))),
        c(matrix("C", c_layout)),
        d(matrix("D", d_layout)) {
    read_types(operation);
    if (a.sizes != View{.sizes = {1, batch(), k(), m()}}.sizes ||
        b.sizes != View{.sizes = {1, batch(), n(), k()}}.sizes || c.sizes != d.sizes) {
      const auto text = [](const View& v) {
        return fmt::format("{} of {} x {}", v.sizes[1], v.sizes[3], v.sizes[2]);
      };
      refuse(CUBLAS_STATUS_INVALID_VALUE,
             "the sizes do not fit: op(A) is {}, op(B) is {}, C is {} and D is {}", text(a), text(b), text(c),
             text(d));
    }
    const auto epilogue = read<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
    if ((epilogue != CUBLASLT_EPILOGUE_DEFAULT && epilogue != CUBLASLT_EPILOGUE_BIAS) ||
        read<int32_t>(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE) != CUBLASLT_POINTER_MODE_HOST ||
        read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSC) != CUBLAS_OP_N) {
      refuse(CUBLAS_STATUS_NOT_SUPPORTED,
             "only the bias epilogue, scalars on the host and a plain C are emulated");
    }
    has_bias = epilogue == CUBLASLT_EPILOGUE_BIAS;
    if (has_bias) {
      const auto stride = read<int64_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE);
      bias = {
          d.element, d.sizes, {0, stride, 0, 1}, read<char*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER)};
    }
  }

  void read_types(cublasLtMatmulDesc_t operation) {
    const auto compute = read<int32_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    const bool floats = a.element == Element::float32;
    if (!(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC || (tf32 && floats)) ||
        read<int32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) != CUDA_R_32F) {
      refuse(CUBLAS_STATUS_NOT_SUPPORTED,
             "compute and scale types must be float32, with TF32 only for float32 inputs");
    }
    if (a.element != b.element || c.element != d.element || (floats && d.element != Element::float32)) {
      refuse(CUBLAS_STATUS_NOT_SUPPORTED, "A and B need one type, and C and D one that is no narrower");
    }
    const auto bias_type = read<int32_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
    if (bias_type != -1 && bias_type != (d.element == Element::float32 ? CUDA_R_32F : CUDA_R_16BF)) {
      refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the bias must have the type of D");
    }
  }

  int64_t batch() const { return d.sizes[1]; }
  int64_t m() const { return d.sizes[3]; }
  int64_t n() const { return d.sizes[2]; }
  int64_t k() const { return a.sizes[2]; }

  /// Tells apart the problems that one algorithm might not serve alike.
  uint64_t fingerprint() const {
    uint64_t hash = 1 + (tf32 ? 1 : 0) + (has_bias ? 2 : 0);
    const auto mix = [&](int64_t value) { hash = std::rotl(hash + value, 17) * 0x9e3779b97f4a7c15U; };
    for (const View* view : {&a, &b, &c, &d}) {
      mix(size_of(view->element));
      std::ranges::for_each(view->sizes, mix);
      std::ranges::for_each(view->strides, mix);
    }
    return hash;
  }

  void run(Blend blend) const {
    // Packed column-major matrices are row-major transposes, so this is transpose(B) * transpose(A).
    const Floats left = gather(b, tf32);
    const Floats right = gather(a, tf32);
    Floats result(d.count());
    for (int64_t i = 0; i < batch(); ++i) {
      multiply_add({&left[i * n() * k()], k()}, {&right[i * k() * m()], m()}, &result[i * n() * m()], m(),
                   n(), k(), m());
    }
    for (float& value : result) value *= blend.alpha;
    const auto add = [&](const View& view, float factor) {
      const Floats terms = gather(view);
      for (size_t i = 0; i < result.size(); ++i) result[i] += factor * terms[i];
    };
    if (blend.beta != 0) add(c, blend.beta);
    if (has_bias) add(bias, 1);
    scatter(result, d);
  }

  View a, b, c, d, bias;
  bool has_bias = false;
  bool tf32 = false;
};

/// What the heuristic was promised, and so holds the product to. Without an algorithm, nothing has lowered
/// the library's default preferences.
struct Algorithm {
  uint64_t problem = 0;
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments{vector_bytes, vector_bytes, vector_bytes, vector_bytes};
  uint32_t bias_alignment = vector_bytes;
  std::array<uint32_t, 7> unused{};
};

}  // namespace

cublasStatus_t __wrap_cublasLtCreate(cublasLtHandle_t* handle) {
  return lt_call("cublasLtCreate", [&] {
    check_driver();
    check_capture_modes("creating a cuBLASLt handle");
    *handle = global<LtHandles>().add(std::make_shared<const int>(current_device()));
  });
}

cublasStatus_t __wrap_cublasLtDestroy(cublasLtHandle_t handle) {
  return lt_call("cublasLtDestroy", [&] {
    check_capture_modes("destroying a cuBLASLt handle, which synchronises,");
    global<LtHandles>().remove(handle);
  });
}

cublasStatus_t __wrap_cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                                     cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                                     cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                                     cublasLtMatmulPreference_t preference, int requested,
                                                     cublasLtMatmulHeuristicResult_t* results, int* count) {
  return lt_call("cublasLtMatmulAlgoGetHeuristic", [&] {
    check_capture_modes("asking cuBLASLt's heuristic, which may load code,");
    global<LtHandles>().at(handle);
    if (requested < 1) refuse(CUBLAS_STATUS_INVALID_VALUE, "{} algorithms are requested", requested);
    const Problem problem(operation, a, b, c, d);
    const auto allowed = read<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
    const Algorithm algorithm{
        .problem = problem.fingerprint(),
        .workspace_bytes = allowed,
        .alignments = {read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)},
        .bias_alignment =
            1U << std::countr_zero(reinterpret_cast<uintptr_t>(problem.bias.data) | vector_bytes)};
    *count = state().settings.matmul_heuristic ? 1 : 0;
    std::fill_n(results, requested,
                cublasLtMatmulHeuristicResult_t{{}, 0, CUBLAS_STATUS_NOT_SUPPORTED, 0, {}});
    if (*count == 1)
      *results = {std::bit_cast<cublasLtMatmulAlgo_t>(algorithm), allowed, CUBLAS_STATUS_SUCCESS, 1, {}};
  });
}

cublasStatus_t __wrap_cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                     const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                                     const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                                     const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                                     cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                                     void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return lt_call("cublasLtMatmul", [&] {
    LibraryCall call("cublasLtMatmul", *global<LtHandles>().at(handle), stream);
    Problem problem(operation, a_layout, b_layout, c_layout, d_layout);
    const Algorithm algorithm = chosen != nullptr ? std::bit_cast<Algorithm>(*chosen) : Algorithm{};
    if (chosen != nullptr && algorithm.problem != problem.fingerprint()) {
      refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the algorithm was not offered for this problem");
    }
    if (workspace_bytes < algorithm.workspace_bytes) {
      refuse(CUBLAS_STATUS_INVALID_VALUE, "the workspace has {} bytes, but the algorithm needs {}",
             workspace_bytes, algorithm.workspace_bytes);
    }
    if (alpha == nullptr || beta == nullptr) refuse(CUBLAS_STATUS_INVALID_VALUE, "alpha or beta is null");
    const Blend blend{*static_cast<const float*>(alpha), *static_cast<const float*>(beta)};

    problem.a = problem.a.at(a);
    problem.b = problem.b.at(b);
    problem.c = problem.c.at(c);
    problem.d = problem.d.at(d);
    call.reads("A", problem.a, algorithm.alignments[0]);
    call.reads("B", problem.b, algorithm.alignments[1]);
    const bool in_place = c == d && problem.c.strides == problem.d.strides;
    if (blend.beta != 0 && !in_place) call.reads("C", problem.c, algorithm.alignments[2]);
    if (blend.beta != 0 && in_place) call.rereads(problem.c);
    call.writes("D", problem.d, std::max(algorithm.alignments[3], in_place ? algorithm.alignments[2] : 0));
    if (problem.has_bias) call.reads("the bias", problem.bias, algorithm.bias_alignment);
    call.scribbles_on(workspace, static_cast<int64_t>(workspace_bytes), 256);
    call.submit(problem.d.count() * problem.k(), [=] { problem.run(blend); });
  });
}
// NOLINTEND(bugprone-reserved-identifier)
