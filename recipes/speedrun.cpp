// CIFAR-10 in 200 steps, by the method of Keller Jordan's airbench94_muon (arXiv 2404.00498). The images stay
// on the device, so that augmenting them is part of the captured step.
#include <wick/wick.h>

#include <chrono>
#include <cmath>
#include <cstdio>

using namespace wick;

namespace {

constexpr int64_t side = 32;
/// A crop is shifted by up to so many pixels each way.
constexpr int64_t reach = 2;
constexpr int64_t shifts = (2 * reach + 1) * (2 * reach + 1);
/// A view of an image is twice the number of its shift, plus 1 if it is mirrored.
constexpr int64_t plain_view = shifts - 1;
constexpr int64_t whitening_images = 5000;
constexpr int64_t whitening_bias_epochs = 3;

const std::vector<double> means = {0.4914, 0.4822, 0.4465};
const std::vector<double> deviations = {0.2470, 0.2435, 0.2616};

/// Moves images up and left, and fills the gap by reflection.
Tensor shifted(const Tensor& images, int64_t up, int64_t left) {
  const Tensor padded = pad(images, {reach, reach, reach, reach}, {.mode = PadMode::reflect});
  return padded.slice(2, reach + up, reach + up + side).slice(3, reach + left, reach + left + side);
}

/// The training images, as bytes on the device.
class Images {
 public:
  Images(const data::Cifar10& set, const training::Flags& flags) {
    const Tensor bytes = (*data::Loader(set.with_transform({}), {.batch_size = set.size()}).begin())[0];
    pixels_ = bytes.permute({0, 2, 3, 1}).reshape({-1, 3}).to(flags.device());
    const Tensor places = arange(side * side).reshape({1, 1, side, side});
    std::vector<Tensor> views;
    for (int64_t up = -reach; up <= reach; ++up) {
      for (int64_t left = -reach; left <= reach; ++left)
        views.insert(views.end(), {shifted(places, up, left), flip(shifted(places, up, left), {3})});
    }
    views_ = cat(views).reshape({-1, side * side}).to(flags.device());
    const auto for_bytes = [&](const std::vector<double>& channels) {
      return (tensor(channels, {flags.dtype(), flags.device()}) * 255).repeat({side * side});
    };
    mean_ = for_bytes(means);
    deviation_ = for_bytes(deviations);
  }

  /// A normalised batch. Each row of `choices` holds the numbers of an image and of a view.
  Tensor operator()(const Tensor& choices) const {
    const Tensor places =
        index_select(views_, 0, choices.select(1, 1)).add_(choices.slice(1, 0, 1), side * side);
    const Tensor bytes = index_select(pixels_, 0, flatten(places)).reshape({choices.size(0), -1});
    return (bytes - mean_).div_(deviation_).reshape({-1, side, side, 3}).permute({0, 3, 1, 2});
  }

 private:
  Tensor pixels_;
  /// For each view, the place in an image from which each of its pixels comes.
  Tensor views_;
  Tensor mean_;
  Tensor deviation_;
};

/// Those of a symmetric matrix, as rows, by Jacobi's rotations. They come by rising eigenvalue, and each has
/// a positive first element.
Tensor eigenvectors(const Tensor& matrix) {
  const Tensor rows = eye(matrix.size(0), {matrix.dtype()});
  for (int sweep = 0; sweep < 12; ++sweep) {
    for (int64_t p = 0; p < rows.size(0); ++p) {
      for (int64_t q = p + 1; q < rows.size(0); ++q) {
        const Tensor pair = rows.slice(0, p, q + 1, q - p);
        const std::vector<double> m = linear(matmul(pair, matrix), pair).to_vector<double>();
        // Of the angles that decouple the pair, this one leaves the smaller eigenvalue first.
        const double angle = std::atan2(2 * m[1], m[3] - m[0]) / 2;
        const std::vector rotation{std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle)};
        pair.copy_(matmul(tensor(rotation, {matrix.dtype()}).reshape({2, 2}), pair));
      }
    }
  }
  return where(rows.slice(1, 0, 1) < 0, -rows, rows);
}

/// The filters that whiten the 2 x 2 patches of the first `count` images, and then their negatives.
Tensor whitening_filters(const Images& images, int64_t count, const training::Flags& flags) {
  const Autocast full_precision(false);
  const Tensor choices = stack({arange(count), full({count}, plain_view)}, 1).to(flags.device());
  std::vector<Tensor> sums;
  for (const Tensor& part : choices.split(100)) {
    const Tensor x = images(part).transpose(0, 1);
    std::vector<Tensor> corners;
    for (const int64_t top : {0, 1}) {
      for (const int64_t left : {0, 1})
        corners.push_back(x.slice(2, top, top + side - 1).slice(3, left, left + side - 1));
    }
    const Tensor patches = stack(corners, 1).reshape({12, -1});
    sums.push_back(linear(patches, patches));
  }
  const Tensor sum = stack(sums).to(Device::cpu()).to(DType::float64).sum({0});
  const Tensor covariance = sum / (count * (side - 1) * (side - 1));
  const Tensor vectors = eigenvectors(covariance);
  const Tensor variances = (matmul(vectors, covariance) * vectors).sum({1}, {.keepdim = true});
  const Tensor filters = (vectors / sqrt(variances + 5e-4)).reshape({12, 3, 2, 2});
  return cat({filters, -filters}).to(flags.dtype()).to(flags.device());
}

struct Net : nn::Layer {
  /// Its first `in` filters start as the identity.
  static nn::Conv2d convolution(int64_t in, int64_t out) {
    nn::Conv2d conv(in, out, 3, {.padding = 1, .bias = false});
    conv.weight().detach().slice(0, 0, in).zero_().select(3, 1).select(2, 1).copy_(eye(in));
    return conv;
  }
  static nn::BatchNorm2d norm(int64_t channels) {
    nn::BatchNorm2d norm(channels, {.eps = 1e-12, .momentum = 0.4});
    norm.weight().requires_grad_(false);
    return norm;
  }
  static nn::Sequential group(int64_t in, int64_t out) {
    return nn::Sequential{convolution(in, out),  nn::MaxPool2d(2), norm(out), nn::GELU(),
                          convolution(out, out), norm(out),        nn::GELU()};
  }
  nn::Conv2d& whiten = add("whiten", nn::Conv2d(3, 24, 2));
  nn::Sequential& groups = add("groups", nn::Sequential{group(24, 64), group(64, 256), group(256, 256)});
  nn::Linear& head = add("head", nn::Linear(256, 10, {.bias = false}));

  Net() {
    whiten.weight().requires_grad_(false);
    const Tensor weight = head.weight().detach();
    weight.div_(sqrt(weight.var()));
  }
  Tensor logits(const Tensor& x) {
    return head(flatten(max_pool2d(groups(whiten(x, Activation::gelu)), 3), 1)) / 256;
  }
  /// In eval mode it averages six views, of which the two that are not shifted count double.
  Tensor forward(const Tensor& x) override {
    if (is_training()) return logits(x);
    const auto both_ways = [&](const Tensor& view) {
      return logits(view).to(x.dtype()) + logits(flip(view, {3}));
    };
    return both_ways(x) / 4 + (both_ways(shifted(x, -1, -1)) + both_ways(shifted(x, 1, 1))) / 8;
  }
};

void train(const training::Flags& flags) {
  const auto open = [&](data::Split split) {
    const dist::RankZeroFirst one_download(flags.world);
    const data::Transform plain = data::Compose({data::ToTensor(), data::Normalize(means, deviations)});
    return data::Cifar10(flags.data, split, {.transform = plain, .download = flags.download});
  };
  const auto set = std::make_shared<const data::Cifar10>(open(data::Split::train));
  data::LoaderOptions options = flags.loader_options();
  options.batch_size /= flags.world.size();
  if (options.batch_size == 0) throw Error("--batch-size: the ranks share it, so it needs a sample for each");
  const auto test_batches =
      flags.eval ? std::optional(data::Loader(open(data::Split::test), options)) : std::nullopt;

  // The loader deals only numbers, on the host. Each image is mirrored in every other epoch.
  int64_t epoch = 0;
  const Tensor first_flips = randint(0, 2, {set->size()});
  options.device = Device::cpu();
  options.drop_last = true;
  options.batch_transform = [&](const data::Batch& batch) {
    const auto [numbers, labels] = batch;
    const Tensor views = 2 * randint(0, shifts, numbers.shape()) + (first_flips[numbers] != epoch % 2);
    return data::Batch{stack({numbers, flags.augment ? views : views.fill_(plain_view)}, 1), labels};
  };
  const data::Loader batches(data::TensorDataset({arange(set->size()), set->targets()}), options);
  if (batches.size() == 0) throw Error("--batch-size: the batch is larger than the data set");
  const Images images(*set, flags);

  Net net;
  flags.place(net);
  const auto start = std::chrono::steady_clock::now();
  if (flags.init.empty() && !flags.resumes_checkpoint()) {
    const int64_t count = std::min(whitening_images, set->size());
    net.whiten.weight().detach().copy_(whitening_filters(images, count, flags));
  }
  dist::DataParallel model(net, flags.world);

  std::vector<Tensor> filters;
  std::vector<Tensor> biases;
  for (const Tensor& parameter : net.groups.parameters()) {
    if (parameter.requires_grad()) (parameter.dim() == 4 ? filters : biases).push_back(parameter);
  }
  // The method's rates are for a loss that is summed over the batch, and this one is the mean.
  const auto at_rate = [&](const std::vector<Tensor>& params, double lr) {
    const auto samples = static_cast<double>(options.batch_size * flags.world.size());
    return optim::ParamGroup{.params = params, .lr = lr * samples, .weight_decay = 2e-6 / lr};
  };
  const optim::SGDOptions nesterov{.momentum = 0.85, .nesterov = true};
  optim::SGD sgd({at_rate(biases, 0.053), at_rate({net.head.weight()}, 0.67)}, nesterov);
  optim::SGD whitening_sgd({at_rate({net.whiten.bias()}, 0.053)}, nesterov);
  optim::Muon muon(filters, {.lr = flags.lr, .weight_decay = 0, .momentum = 0.6, .ns_steps = 3});
  const auto falling = [&](optim::Optimizer& optimizer, int64_t epochs) {
    return optim::LinearLR(optimizer,
                           {.start_factor = 1, .end_factor = 0, .total_iters = epochs * batches.size()});
  };
  std::array schedules{falling(muon, flags.epochs), falling(sgd, flags.epochs),
                       falling(whitening_sgd, whitening_bias_epochs)};

  auto step = capture([&](const Tensor& choices, const Tensor& labels) {
    Tensor loss = cross_entropy(model(images(choices)), labels, {.label_smoothing = 0.2});
    net.zero_grad();
    loss.backward();
    for (const Tensor& parameter : filters) {
      const Tensor weight = parameter.detach();
      weight.mul_(rsqrt((weight * weight).sum() / weight.size(0)));
    }
    muon.step();
    sgd.step();
    whitening_sgd.step();
    return loss;
  });

  training::Run run(flags, net, muon, batches,
                    {.also_save = {{"sgd", sgd}, {"whitening_sgd", whitening_sgd}}, .source = set});
  while (run.next_epoch()) {
    epoch = run.epoch() - 1;
    // Its rate is 0 by then, and without it the backward pass ends two layers sooner.
    net.whiten.bias().requires_grad_(epoch < whitening_bias_epochs);
    for (const data::Batch& batch : run.batches()) {
      const Tensor choices = batch[0].to(flags.device());
      run.record_step(step(choices, batch[1].to(flags.device())));
      for (optim::LinearLR& schedule : schedules) schedule.step();
    }
  }
  if (test_batches) run.record_test(training::evaluate(net, *test_batches, flags.world));
  char line[64];
  std::snprintf(line, sizeof line, "took %.2f s, without reading the data",
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  run.print(line);
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  return training::run_program(
      argc, argv,
      {.about = "Trains a small network on CIFAR-10 in 200 steps. The ranks share each batch.",
       .defaults = {.epochs = 8, .batch_size = 2000, .lr = 0.24, .checkpoint_every = 100}},
      train);
}
