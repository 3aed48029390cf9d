// What the parts of onnx_probe share. Each case becomes NAME.onnx and NAME.safetensors, which holds inputs
// and Wick's outputs at batches of 1 and 5, or else NAME.txt with the refusal.
#pragma once

#include <filesystem>

#include "wick/nn/module.h"

namespace wick::test {

/// `batch` has 5 samples.
void write_case(const std::filesystem::path& stem, nn::Layer& model, const Tensor& batch);
/// Only NAME.safetensors.
void write_outputs(const std::filesystem::path& stem, const std::function<Tensor(const Tensor&)>& function,
                   const Tensor& batch);

void write_op_cases(const std::filesystem::path& folder);
/// Runs with each form of preprocessing and of output.
void write_run_cases(const std::filesystem::path& folder);
/// The names that write_model_case takes: the miniatures and the small nets, or else the others.
std::vector<std::string> model_cases(bool is_full_size);
void write_model_case(const std::filesystem::path& folder, const std::string& name);

}  // namespace wick::test
