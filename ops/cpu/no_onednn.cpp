// What stands in for oneDNN in a build without it.
#include "wick/ops/cpu/conv_algorithm.h"
#include "wick/ops/cpu/eigen_gemm.h"
#include "wick/ops/cpu/library.h"
#include "wick/ops/cpu/onednn.h"

namespace wick::cpu {

std::string float32_library() { return "Eigen"; }

void gemm(const Gemm<float>& product) { eigen_gemm(product); }

const ConvAlgorithm& ConvAlgorithm::library() { return im2col(); }

namespace onednn {

bool forward(const ConvShape&, const Tensor&, const Tensor&, const Tensor&, const Tensor&) { return false; }
bool input_gradient(const ConvShape&, const Tensor&, const Tensor&, const GradOut&) { return false; }
bool weight_gradient(const ConvShape&, const Tensor&, const Tensor&, const GradOut&) { return false; }
bool multiply(const Tensor&, const Tensor&, const Tensor&, const GradOut&) { return false; }
bool uses_amx() { return false; }

}  // namespace onednn
}  // namespace wick::cpu
