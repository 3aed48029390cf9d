// Exports cases for check.py. Its arguments are `list quick`, `list full`, or a folder and then "ops", "runs"
// or the names of models.
#include "tests/onnx/probe.h"

#include <fstream>
#include <iostream>

#include "wick/nn/onnx.h"
#include "wick/tensor/error.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/io/file.h"

namespace wick::test {

void write_outputs(const std::filesystem::path& stem, const std::function<Tensor(const Tensor&)>& function,
                   const Tensor& batch) {
  const NoGrad no_grad;
  const auto stored = [](const Tensor& x) { return is_floating(x.dtype()) ? x.to(DType::float32) : x; };
  StateDict tensors;
  for (const int64_t size : {1, 5}) {
    const Tensor x = batch.slice(0, 5 - size);
    tensors.set("input" + std::to_string(size), stored(x));
    tensors.set("output" + std::to_string(size), stored(function(x.clone())));
  }
  save(tensors, stem.string() + ".safetensors");
}

void write_case(const std::filesystem::path& stem, nn::Layer& model, const Tensor& batch) {
  try {
    export_onnx(model, batch.slice(0, 0, 1), stem.string() + ".onnx");
  } catch (const Error& error) {
    std::ofstream(stem.string() + ".txt") << error.what();
    return;
  }
  model.eval();
  write_outputs(stem, [&](const Tensor& x) { return model(x); }, batch);
}

}  // namespace wick::test

int main(int argc, char** argv) try {
  using namespace wick::test;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2) return 2;
  if (words[0] == "list") {
    for (const std::string& name : model_cases(words[1] == "full")) std::cout << name << '\n';
    return 0;
  }
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "ops") {
      write_op_cases(words[0]);
    } else if (words[i] == "runs") {
      write_run_cases(words[0]);
    } else {
      write_model_case(words[0], words[i]);
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
