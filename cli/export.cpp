// `wick export`: a run as an ONNX file.
#include "wick/cli/subcommands.h"
#include "wick/cli/text.h"
#include "wick/train/onnx.h"

namespace wick::cli {

int export_run(args::Parser& parser) {
  training::ExportOptions options;
  parser.add_switch("--raw", "Write the bare model, from float32 [N, C, H, W] to its own output",
                    options.raw);
  training::ClassifierOptions run;
  std::string task;
  parser.add_text("--task", "Whether an image has one class or several (default: as the run trained)", task);
  parser.limit_to("--task", {"multiclass", "multilabel"});
  const std::vector<std::string> operands = parser.parse();
  if (!task.empty())
    run.task = task == "multilabel" ? training::Task::multilabel : training::Task::multiclass;
  export_onnx(training::Classifier(operands[0], run), operands[1], options);
  print("wrote " + operands[1]);
  return 0;
}

}  // namespace wick::cli
