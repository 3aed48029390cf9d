// `wick export`: a run as an ONNX file.
#include "wick/cli/serving.h"
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/train/onnx.h"

namespace wick::cli {

int export_run(args::Parser& parser) {
  training::ExportOptions options;
  parser.add_switch("--raw", "Write the bare model, from float32 [N, C, H, W] to its own output",
                    options.raw);
  ServingFlags serving(parser, ServingFlags::Devices::cpu);
  const std::vector<std::string> operands = parser.parse();
  serving.check_output(operands[1], operands[0], {});
  export_onnx(training::Classifier(operands[0], serving.options()), operands[1], options);
  print("wrote " + operands[1]);
  return 0;
}

}  // namespace wick::cli
