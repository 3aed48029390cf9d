// A ready-made model with saved weights, serving one image at a time. It prints the first prediction's class,
// and then answers each line of its input, a number of seconds, with the median time of a call in that long.
#include <wick/nn/inference.h>
#include <wick/nn/models/create.h>
#include <wick/tensor/error.h>
#include <wick/tensor/io/file.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

using namespace wick;

namespace {

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::unique_ptr<nn::models::Model> loaded(const char* name, const char* weights) {
  const nn::SkipInit skip;
  auto model = nn::models::create(name, 1000);
  model->load_state_dict(load(weights));
  return model;
}

void serve(const char* name, const char* weights, const char* example) {
  const auto model = loaded(name, weights);
  const nn::InferenceModel predict = nn::optimize_for_inference(*model);
  const StateDict given = load(example);
  const Tensor image = given.at("image").contiguous(MemoryFormat::channels_last);
  std::cout << predict(image).argmax().item<int64_t>() << std::endl;
  for (double seconds = 0; std::cin >> seconds;) {
    std::vector<double> times;
    Tensor logits;
    for (const double end = seconds_now() + seconds; times.size() < 3 || seconds_now() < end;) {
      const double start = seconds_now();
      logits = predict(image);
      times.push_back(seconds_now() - start);
    }
    std::ranges::sort(times);
    std::cout << times[times.size() / 2];
    for (const float logit : logits.to_vector<float>()) std::cout << ' ' << logit;
    std::cout << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: wick-bench-inference MODEL WEIGHTS FILE_WITH_AN_IMAGE");
  serve(argv[1], argv[2], argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
