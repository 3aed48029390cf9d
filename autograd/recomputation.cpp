#include "wick/autograd/recomputation.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "wick/autograd/node.h"
#include "wick/base/trace.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/random.h"
#include "wick/tensor/view.h"

namespace wick::autograd {
namespace {

constexpr std::string_view op = "checkpoint";

template <class T>
class Setting {
 public:
  [[nodiscard]] Setting(T& variable, T value)
      : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Setting() { variable_ = before_; }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  T& variable_;
  T before_;
};

/// The same memory as a new leaf, so that the second run's graph and hooks do not touch the first's.
Tensor stand_in(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  Tensor alias = view::alias(tensor);
  impl(alias).requires_grad = tensor.requires_grad();
  return alias;
}

/// A tensor that is given twice stays one tensor.
std::vector<Tensor> stand_ins(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> results;
  for (const Tensor& tensor : tensors) {
    size_t first = 0;
    while (first < results.size() &&
           !(tensor.defined() && tensors[first].defined() && is_same(tensor, tensors[first])))
      ++first;
    results.push_back(first < results.size() ? results[first] : stand_in(tensor));
  }
  return results;
}

/// The op and what it saved, by which the two runs are compared.
struct Signature {
  explicit Signature(const Node& node) : name(node.name) {
    for (const auto& [tensor, version] : node.saved)
      saved.push_back(tensor.defined() ? std::optional(std::pair(tensor.shape(), tensor.dtype()))
                                       : std::nullopt);
  }
  bool operator==(const Signature&) const = default;

  std::string name;
  std::vector<std::optional<std::pair<Shape, DType>>> saved;
};

bool holds_tensors(const Node& node) {
  return std::ranges::any_of(node.saved, [](const SavedTensor& saved) { return saved.tensor.defined(); });
}

[[noreturn]] void fail_as_different(std::string_view how) {
  fail(op,
       "the function's second run {}, but must do what the first did: until backward(), change nothing that "
       "it "
       "depends on",
       how);
}

/// One run of a checkpoint's function.
struct Run {
  Recomputation& checkpoint;
  bool is_second;
  /// The nodes that saved tensors.
  std::vector<std::shared_ptr<Node>> nodes{};
  size_t choices_made = 0;
  size_t actions_done = 0;
};

thread_local Run* current = nullptr;

}  // namespace

/// What the second run needs. The nodes whose tensors were dropped own it.
class Recomputation {
 public:
  Recomputation(RecomputedFunction function, const std::vector<Tensor>& inputs)
      : function_(std::move(function)), inputs_(stand_ins(inputs)) {
    for (const Tensor& input : inputs) watch(input);
  }

  /// Notes that the second run will read `tensor`, without keeping its memory.
  void watch(const Tensor& tensor) {
    if (tensor.defined())
      watched_.push_back({{}, impl(tensor).storage, impl(tensor).storage->version, tensor.shape()});
  }

  /// The same for an op's input, if it is from outside the function. `+=` may move that to other memory.
  void watch_if_older(const Tensor& input) {
    // The random state was copied just before the first run.
    if (!input.defined() || impl(input).storage->serial > impl(random_state_).storage->serial) return;
    watch(input);
    watched_.back().tensor = TensorImpl::of(input);
  }

  void adopt(const std::shared_ptr<Node>& node) { first_nodes_.emplace_back(node, Signature(*node)); }

  bool choose(Run& run, bool choice) {
    if (!run.is_second) choices_.push_back(choice);
    if (run.choices_made == choices_.size()) fail_as_different("called more layers");
    return choices_[run.choices_made++];
  }

  Tensor act(Run& run, const std::function<Tensor()>& action) {
    if (run.is_second) {
      if (run.actions_done == actions_.size()) fail_as_different("called other layers");
      const Action& done = actions_[run.actions_done++];
      set_rng_state(done.random_state);
      return stand_in(done.result);
    }
    const Setting<Run*> outside(current, nullptr);
    Tensor result = action();
    watch(result);
    actions_.push_back({stand_in(result), get_rng_state()});
    return result;
  }

  void run_again() {
    check_unchanged();
    Run run{*this, true};
    {
      const trace::Span span("recomputation");
      const Setting inside(current, &run);
      const Setting precision(autocast_mode(), autocast_);
      const EnableGrad recording;
      const OwnSequence sequence(RandomKey{});
      set_rng_state(random_state_);
      function_(stand_ins(inputs_));
    }
    if (run.nodes.size() != first_nodes_.size())
      fail_as_different(
          fmt::format("saved tensors in {} ops, not {}", run.nodes.size(), first_nodes_.size()));
    for (size_t i = 0; i < run.nodes.size(); ++i) {
      if (Signature(*run.nodes[i]) != first_nodes_[i].second)
        fail_as_different(fmt::format("differed at {}", first_nodes_[i].second.name));
    }
    for (size_t i = 0; i < run.nodes.size(); ++i) {
      const std::shared_ptr<Node> node = first_nodes_[i].first.lock();
      if (node && !node->saved_were_freed) node->saved = std::move(run.nodes[i]->saved);
    }
  }

 private:
  struct Watched {
    std::weak_ptr<TensorImpl> tensor;
    std::weak_ptr<Storage> storage;
    uint64_t version;
    Shape shape;
  };
  struct Action {
    Tensor result;
    /// As the action left it.
    Tensor random_state;
  };

  void check_unchanged() const {
    for (const auto& [weak_tensor, weak_storage, version, shape] : watched_) {
      const auto tensor = weak_tensor.lock();
      const auto storage = weak_storage.lock();
      if ((tensor && tensor->storage != storage) || (storage && storage->version != version)) {
        fail(
            op,
            "a tensor {} that the function used was changed in place, but the second run needs it as it was: "
            "change a clone(), or change it after backward()",
            shape);
      }
    }
  }

  RecomputedFunction function_;
  std::vector<Tensor> inputs_;
  Tensor random_state_ = get_rng_state();
  AutocastMode autocast_ = autocast_mode();
  std::vector<Watched> watched_;
  std::vector<std::pair<std::weak_ptr<Node>, Signature>> first_nodes_;
  std::vector<bool> choices_;
  std::vector<Action> actions_;
};

std::vector<Tensor> run_checkpointed(const RecomputedFunction& function, const std::vector<Tensor>& inputs) {
  if (!is_grad_enabled() || current != nullptr) return function(inputs);
  // The copy comes first, so that a function with state of its own starts both runs alike.
  const auto checkpoint = std::make_shared<Recomputation>(function, inputs);
  Run run{*checkpoint, false};
  const Setting inside(current, &run);
  std::vector<Tensor> outputs = function(inputs);
  for (const std::shared_ptr<Node>& node : run.nodes) {
    checkpoint->adopt(node);
    if (node->saved_were_freed) continue;
    node->recomputation = checkpoint;
    drop_saved(*node);
  }
  return outputs;
}

bool is_in_checkpoint() { return current != nullptr; }

bool is_recomputing() { return current != nullptr && current->is_second; }

bool as_in_first_run(bool choice) {
  return current == nullptr ? choice : current->checkpoint.choose(*current, choice);
}

Tensor only_once(const std::function<Tensor()>& action) {
  return current == nullptr ? action() : current->checkpoint.act(*current, action);
}

void tell_checkpoint(const std::vector<Tensor>& inputs) {
  if (current == nullptr || current->is_second) return;
  for (const Tensor& input : inputs) current->checkpoint.watch_if_older(input);
}

void tell_checkpoint(const std::shared_ptr<Node>& node) {
  if (current == nullptr) return;
  if (holds_tensors(*node)) current->nodes.push_back(node);
  if (current->is_second) return;
  for (const auto& [tensor, version] : node->saved) current->checkpoint.watch(tensor);
}

void restore_saved(Node& node) {
  if (!holds_tensors(node)) node.recomputation->run_again();
}

void drop_saved(Node& node) { std::ranges::fill(node.saved, SavedTensor{}); }

}  // namespace wick::autograd
