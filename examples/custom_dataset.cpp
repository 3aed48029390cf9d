// A data set of your own: windows over a series, each with the value that follows it.
#include <wick/wick.h>

#include <cmath>
#include <iomanip>
#include <iostream>

using namespace wick;

namespace {

class Windows : public data::Dataset {
 public:
  Windows(const std::vector<float>& series, int64_t length) : series_(tensor(series)), length_(length) {}

  int64_t size() const override { return series_.numel() - length_; }

  // The loader stacks the samples. Its workers call this from several threads, so it changes nothing.
  data::Sample get(int64_t index) const override {
    const int64_t end = index + length_;
    return {series_.slice(0, index, end), series_.slice(0, end, end + 1)};
  }

 private:
  Tensor series_;
  int64_t length_;
};

}  // namespace

int main() {
  // A sine obeys s[t] = 2 cos(1) s[t - 1] - s[t - 2], so the weights should come out as -1 and 1.081.
  std::vector<float> series(1002);
  for (size_t t = 0; t < series.size(); ++t) series[t] = std::sin(static_cast<float>(t));

  auto [train, held_out] = data::random_split(Windows(series, 2), {0.8, 0.2});
  std::cout << train.size() << " windows to train on, " << held_out.size() << " held out\n";

  nn::Linear model(2, 1, {.bias = false});
  optim::SGD sgd(model.parameters(), {.lr = 0.5});
  for (auto [x, y] : data::Loader(train, {.batch_size = 8, .shuffle = true, .num_workers = 2})) {
    sgd.zero_grad();
    mse_loss(model(x), y).backward();
    sgd.step();
  }

  const NoGrad no_grad;
  const std::vector<float> weights = model.weight().to_vector<float>();
  std::cout << std::fixed << std::setprecision(3) << "weights: " << weights[0] << ' ' << weights[1] << '\n';
  for (auto [x, y] : data::Loader(held_out, {.batch_size = held_out.size()}))
    std::cout << "largest held-out error: " << abs(model(x) - y).max().item() << '\n';
}
