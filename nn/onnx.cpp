#include "wick/nn/onnx.h"

#include "wick/graph/onnx/export.h"
#include "wick/nn/dry_run.h"

namespace wick::nn {

void export_onnx(Layer& model, const Tensor& example, const std::filesystem::path& path) {
  const DryRun dry_run;
  graph::onnx::export_function([&](const Tensor& x) { return model(x); }, model.state_dict(), example, path,
                               {});
}

}  // namespace wick::nn
