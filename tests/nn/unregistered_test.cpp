#include <list>
#include <optional>
#include <thread>

#include "tests/nn/helpers.h"

namespace wick::test {
namespace {

using nn::Linear;

/// Its subclasses each hold one more layer or tensor, in some way, and use it in extra().
struct Base : nn::Module {
  Linear& first = add("first", Linear(4, 3));

  virtual Tensor extra(const Tensor& x) = 0;
  Tensor forward(const Tensor& x, double scale) { return extra(first(x)) * scale; }
};

void step(Base& net, optim::Optimizer& optimizer) {
  optimizer.zero_grad();
  net.forward(ones({2, 4}), 2).sum().backward();
  optimizer.step();
}

void train(Base& net) {
  optim::SGD sgd(net.parameters());
  step(net, sgd);
  step(net, sgd);
}

template <class Model>
void expect_refused(const std::string& message) {
  Model net;
  expect_error([&] { train(net); }, message);
}

constexpr const char* linear_fault =
    " has a member Linear(in_features=3, out_features=2, bias=True) that was not passed to add";

struct ByValue : Base {
  nn::ReLU relu;
  Linear last{3, 2};
  Tensor extra(const Tensor& x) override { return last(relu(x)); }
};

TEST(Unregistered, ALayerIsNamedBeforeTheFirstStep) {
  ByValue net;
  const StateDict before = snapshot(net);
  expect_error([&] { train(net); }, std::string("ByValue") + linear_fault);
  expect_state(net, before);
}

TEST(Unregistered, AreFoundBehindPointersAndInVectors) {
  struct Pointer : Base {
    std::unique_ptr<nn::Layer> last = std::make_unique<Linear>(3, 2);
    Tensor extra(const Tensor& x) override { return (*last)(x); }
  };
  struct Vector : Base {
    std::vector<Linear> layers;
    Vector() {
      layers.emplace_back(1, 1);
      layers.emplace_back(3, 2);
    }
    Tensor extra(const Tensor& x) override { return layers[1](x); }
  };
  struct VectorOfPointers : Base {
    std::vector<std::unique_ptr<nn::Layer>> layers;
    VectorOfPointers() {
      layers.push_back(std::make_unique<nn::ReLU>());
      layers.push_back(std::make_unique<Linear>(3, 2));
    }
    Tensor extra(const Tensor& x) override { return (*layers[1])((*layers[0])(x)); }
  };
  struct Optional : Base {
    std::optional<nn::Sequential> last{nn::Sequential(Linear(3, 2), nn::ReLU())};
    Tensor extra(const Tensor& x) override { return (*last)(x); }
  };
  struct Nested : Base {
    struct Bare : nn::Module {
      Linear last{3, 2};
    };
    std::vector<Bare> blocks{2};
    Tensor extra(const Tensor& x) override { return blocks[1].last(x); }
  };
  expect_refused<Nested>(std::string("Nested") + linear_fault);
  expect_refused<Pointer>(std::string("Pointer") + linear_fault);
  expect_refused<Vector>(std::string("Vector") + linear_fault);
  expect_refused<VectorOfPointers>(std::string("VectorOfPointers") + linear_fault);
  expect_refused<Optional>("Optional has a member Sequential(Linear, ReLU) that was not passed to add");
}

TEST(Unregistered, OfALayerAreFoundWhereverTheyAreHeld) {
  struct Net : nn::Layer {
    explicit Net(std::unique_ptr<nn::Layer> body) { bodies.push_back(std::move(body)); }
    Tensor forward(const Tensor& x) override { return head((*bodies.front())(x)); }
    std::list<std::unique_ptr<nn::Layer>> bodies;
    Linear& head = add("head", Linear(2, 1));
  } net(std::make_unique<Linear>(3, 2));
  const optim::SGD sgd(net.parameters());
  expect_error([&] { net(ones({1, 3})).sum().backward(); }, linear_fault);
  net.bodies.front()->requires_grad_(false);
  EXPECT_NO_THROW(net(ones({1, 3})).sum().backward());
}

TEST(Unregistered, ABlockWithItsOwnForwardIsFoundByItsLayers) {
  struct Bare : nn::Module {
    Linear& last = add("last", Linear(3, 2));
  };
  struct Blocks : nn::Layer {
    Linear& first = add("first", Linear(4, 3));
    std::vector<Bare> blocks{1};
    Tensor forward(const Tensor& x) override { return blocks[0].last(first(x)); }
  } net;
  const optim::SGD sgd(net.parameters());
  expect_error([&] { net(ones({1, 4})).sum().backward(); },
               "Blocks has a member Bare(Linear) that was not passed to add");
}

TEST(Unregistered, AWrapperMayCallAModelThatItsUserTrains) {
  nn::Sequential net(Linear(3, 3), Linear(3, 2));
  nn::Lambda wrapper([&](const Tensor& x) { return net(x); });
  net.parameters();
  EXPECT_NO_THROW(wrapper(ones({1, 3})).sum().backward());

  nn::Sequential partly(Linear(3, 3), Linear(3, 2));
  const optim::SGD last_alone(partly[1].parameters());
  nn::Sequential outer(Linear(3, 3), nn::Lambda([&](const Tensor& x) { return partly(x); }));
  const optim::SGD own(outer.parameters());
  EXPECT_NO_THROW(outer(ones({1, 3})).sum().backward());
}

TEST(Unregistered, ATensorThatNeedsAGradientIsNamed) {
  struct Scaled : nn::Layer {
    Linear& first = add("first", Linear(4, 3));
    std::vector<Tensor> scales{ones({3}, {.requires_grad = true}), ones({3}, {.requires_grad = true}) * 0.5};
    size_t used = 0;
    Tensor forward(const Tensor& x) override {
      return first(x) * (used < scales.size() ? scales[used] : Operand(1));
    }
  };
  const auto step_using = [](size_t used) {
    Scaled net;
    net.used = used;
    const Tensor input = ones({2, 4}, {.requires_grad = true});
    const optim::SGD sgd(net.parameters());
    net(input).sum().backward();
  };
  const std::string fault =
      "Scaled has a member tensor [3] that needs a gradient but was not passed to add_parameter";
  expect_error([&] { step_using(0); }, fault);
  expect_error([&] { step_using(1); }, fault);
  EXPECT_NO_THROW(step_using(2));
}

TEST(Unregistered, AnAddressThatAModelHoldsByChanceMakesNoMember) {
  struct Model : Base {
    Tensor extra(const Tensor& x) override { return x; }
    /// As padding may, if another model once lay there.
    const void* stale = nullptr;
  };
  Model first;
  const auto second = std::make_unique<Model>();
  first.stale = static_cast<nn::Module*>(second.get());
  train(first);
  EXPECT_NO_THROW(second->forward(ones({2, 4}), 1).sum().backward());
}

TEST(Unregistered, AreFoundInAChildThatWasMovedAndThroughAnyPartOfTheTree) {
  struct Inner : nn::Layer {
    Linear last{3, 2};
    Tensor forward(const Tensor& x) override { return last(x); }
  };
  struct Outer : Base {
    nn::Sequential& body = add("body", nn::Sequential(Inner()));
    Tensor extra(const Tensor& x) override { return body(x); }
  };
  Outer made;
  Outer net(std::move(made));
  optim::SGD sgd(net.first.parameters());
  expect_error([&] { step(net, sgd); }, std::string("Inner \"body.0\"") + linear_fault);
}

TEST(Unregistered, AreFoundWithoutAnOptimiserAndAfterAConstructorListedParameters) {
  ByValue by_hand;
  by_hand.forward(ones({2, 4}), 1).sum().backward();
  expect_error([&] { by_hand.parameters(); }, linear_fault);

  struct Late : Base {
    std::unique_ptr<Linear> last;
    Late() {
      for (const Tensor& parameter : parameters()) nn::init::ones_(parameter);
      last = std::make_unique<Linear>(3, 2);
    }
    Tensor extra(const Tensor& x) override { return (*last)(x); }
  };
  expect_refused<Late>(linear_fault);

  struct NothingAdded : nn::Module {
    Linear last{3, 2};
  };
  expect_error([] { NothingAdded().parameters(); }, std::string("NothingAdded") + linear_fault);
}

TEST(Unregistered, BatchNormWithOnlyStatisticsIsNamed) {
  struct Normed : Base {
    nn::BatchNorm1d norm{3, {.affine = false}};
    Tensor extra(const Tensor& x) override { return norm(x); }
  };
  expect_refused<Normed>("Normed has a member BatchNorm1d(3, ");
}

TEST(Unregistered, ThoseWithoutParametersFollowTheMode) {
  struct Near : Base {
    nn::Dropout dropout{1};
    Tensor extra(const Tensor& x) override { return dropout(x); }
  } near;
  near.eval();
  expect_same(near.extra(ones({2})), ones({2}));
  near.train();
  expect_same(near.extra(ones({2})), zeros({2}));

  struct Far : nn::Layer {
    explicit Far(std::unique_ptr<nn::Layer> given) : dropout(std::move(given)) {}
    std::unique_ptr<nn::Layer> dropout;
    Tensor forward(const Tensor& x) override { return (*dropout)(x); }
  } far(std::make_unique<nn::Sequential>(nn::Dropout(1)));
  expect_same(far(ones({2})), zeros({2}));
  far.eval();
  expect_same(far(ones({2})), ones({2}));
  // A mode of its own stays, as for Monte Carlo dropout.
  far.dropout->train();
  expect_same(far(ones({2})), zeros({2}));
}

TEST(Unregistered, MayBeFrozenOrHaveTheirOwnOptimiser) {
  ByValue frozen;
  frozen.last.requires_grad_(false);
  EXPECT_NO_THROW(train(frozen));
  frozen.last.requires_grad_();
  expect_error([&] { train(frozen); }, linear_fault);

  ByValue two;
  optim::SGD first(two.parameters());
  const optim::Adam second(two.last.parameters());
  EXPECT_NO_THROW(step(two, first));
}

/// A user's optimiser, which keeps its parameters to itself.
struct Own : optim::Optimizer {
  explicit Own(const nn::Module& model) : all(model.parameters()) {}
  void step() override {}
  void add_param_group(const optim::ParamGroup& /*group*/) override {}
  int64_t group_count() const override { return 1; }
  const std::vector<Tensor>& params(int64_t /*group*/) const override { return all; }
  optim::GroupSettings settings(int64_t /*group*/) const override { return {}; }
  void set_settings(int64_t /*group*/, const optim::GroupSettings& /*settings*/) override {}
  StateDict state_dict() const override { return {}; }
  void load_state_dict(const StateDict& /*state*/) override {}
  std::vector<Tensor> all;
};

struct Headed : nn::Layer {
  explicit Headed(nn::Layer& trunk) : trunk(trunk) {}
  Tensor forward(const Tensor& x) override { return head(trunk(x)); }
  nn::Layer& trunk;
  Linear& head = add("head", Linear(2, 1));
};

TEST(Unregistered, MayBeInAnOptimiserOfTheUsers) {
  Linear trunk(3, 2);
  Headed net(trunk);
  const Own for_head(net);
  expect_error([&] { net(ones({1, 3})).sum().backward(); }, linear_fault);
  const Own for_trunk(trunk);
  EXPECT_NO_THROW(net(ones({1, 3})).sum().backward());

  ByValue two;
  Own first(two);
  const Own second(two.last);
  EXPECT_NO_THROW(step(two, first));
}

TEST(Unregistered, AFrozenOneMayNotRunBatchNormOrDropoutInTrainingMode) {
  struct Normed : Base {
    nn::Sequential trunk{Linear(3, 3), nn::BatchNorm1d(3)};
    Tensor extra(const Tensor& x) override { return trunk(x); }
  } normed;
  optim::SGD sgd(normed.parameters());
  normed.trunk.requires_grad_(false);
  expect_error([&] { step(normed, sgd); }, "its BatchNorm1d would stay in training mode");
  normed.trunk.eval();
  EXPECT_NO_THROW(step(normed, sgd));

  nn::Sequential trunk(Linear(3, 2), nn::Dropout());
  Headed net(trunk);
  const std::string fault =
      "Headed has a member Sequential(Linear, Dropout) that was not passed to add, so its Dropout";
  net.eval();
  expect_error([&] { net(ones({1, 3})); }, fault);
  net.train();
  trunk.requires_grad_(false);
  expect_error([&] { net(ones({1, 3})); }, fault);
  trunk.eval();
  EXPECT_NO_THROW(net(ones({1, 3})));
}

TEST(Unregistered, DoNotIncludeWhatAModelMerelyUses) {
  struct Student : Base {
    explicit Student(nn::Layer& teacher) : teacher(teacher) {}
    Tensor extra(const Tensor& x) override {
      kept = x;
      return (*critic)(teacher(shared(x.slice(1, 0, 1).expand({-1, 4}))));
    }
    nn::Layer& teacher;
    nn::Layer* critic = nullptr;
    Linear& shared = first;
    Tensor kept;
  };
  const auto teacher = std::make_unique<nn::Sequential>(Linear(3, 3), nn::Dropout());
  Student student(*teacher);
  Linear critic(3, 3);
  critic.eval();
  student.critic = &critic;
  Linear alone(3, 1);
  const Tensor input = ones({2, 4}, {.requires_grad = true});
  optim::SGD sgd({student.first.bias()});
  for (int i = 0; i < 2; ++i) {
    student.parameters();
    EXPECT_NO_THROW(alone(student.forward(input, 1)).sum().backward());
    sgd.step();
  }
  student.eval();
  EXPECT_TRUE(teacher->is_training());
}

TEST(Unregistered, ModelsMayBeMadeAndRunOnSeveralThreads) {
  Net shared;
  shared.eval();
  std::list<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 10; ++round) {
        EXPECT_EQ(shared.parameters().size(), 7);
        shared(ones({1, 2, 3, 3}));
        expect_refused<ByValue>(linear_fault);
      }
    });
  }
}

struct Capturing : nn::Layer {
  double factor = 3;
  nn::Lambda& scale = add("scale", nn::Lambda([this](const Tensor& x) { return x * factor; }));
  Tensor forward(const Tensor& x) override { return scale(x); }
};

TEST(Lambda, ThatCapturedThisRefusesToRunOnceItsModuleHasMoved) {
  expect_same(Capturing()(ones({1})), full({1}, 3.0));
  nn::Sequential in_place(std::make_unique<Capturing>());
  nn::Sequential outer(std::move(in_place), nn::ReLU());
  expect_same(outer(ones({1})), full({1}, 3.0));

  Capturing original;
  Capturing moved(std::move(original));
  expect_error([&] { moved(ones({1})); }, "captured `this` of a Capturing, which has been moved since");

  struct Plain : nn::Layer {
    nn::Lambda scale{[this](const Tensor& x) { return is_training() ? x * 2 : x; }};
    Tensor forward(const Tensor& x) override { return scale(x); }
  };
  Plain plain;
  nn::Sequential parent(std::move(plain));
  expect_error([&] { parent(ones({1})); }, "captured `this` of a Plain");
}

}  // namespace
}  // namespace wick::test
