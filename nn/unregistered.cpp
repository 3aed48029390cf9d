#include "wick/nn/unregistered.h"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "wick/autograd/node.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/dropout.h"
#include "wick/nn/repr.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/leaves.h"

namespace wick::nn {
namespace {

struct Root {
  Module* module;
  std::thread::id maker = std::this_thread::get_id();
  /// When its parameters were last listed before it ran, as a birth; 0 if never.
  uint64_t listed_at = 0;
  /// With gradients, since it was listed.
  bool has_run = false;
  /// The module in whose memory it was found.
  std::string holder{};
};

struct Roots {
  std::recursive_mutex mutex;
  std::map<const void*, Root> by_address;
};

/// It is never destroyed, since static modules use it as the program ends.
Roots& roots() {
  static Roots& all = *new Roots;
  return all;
}

/// Among a leaf's hooks, the key of the one that refuses its gradient.
constexpr uint64_t refusal_key = std::numeric_limits<uint64_t>::max();

/// Only for use within a forward or backward pass, since an optimiser's constructor may list parameters.
bool any_is_optimised(const std::vector<Tensor>& leaves) {
  if (std::ranges::none_of(leaves, is_optimised)) ask_optimisers();
  return std::ranges::any_of(leaves, is_optimised);
}

void refuse_gradient(const Tensor& leaf, const std::string& message) {
  const auto refuse = [weak = std::weak_ptr(TensorImpl::of(leaf)), message] {
    if (const auto alive = weak.lock(); alive && !any_is_optimised({TensorImpl::handle(alive)}))
      throw Error(message);
  };
  // A loop without an optimiser lists the parameters only after its first backward pass.
  if (leaf.requires_grad() && leaf.grad().defined() && !is_optimised(leaf)) throw Error(message);
  if (!leaf.is_leaf()) leaf.retain_grad();
  const autograd::Edge edge = autograd::edge_of(leaf);
  edge.node->outputs[edge.output].post_accumulate_hooks.emplace(refusal_key, refuse);
}

void accept_gradient(const Tensor& leaf) {
  if (const auto& node = impl(leaf).node) node->outputs.front().post_accumulate_hooks.erase(refusal_key);
}

bool is_on_this_stack(const void* address) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return true;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(lowest) < size;
}

int64_t uses_of(const Tensor& tensor) { return impl(tensor).node.use_count(); }

}  // namespace

/// Walks over a tree. They use none of the calls that list parameters, as those are what start them.
struct Unregistered::Tree {
  static std::vector<Tensor> parameters_in(const Module& module) {
    std::vector<Tensor> parameters;
    for (const auto& [name, parameter] : module.parameters_) parameters.push_back(parameter);
    for (const auto& [name, child] : module.children_)
      std::ranges::copy(parameters_in(*child), std::back_inserter(parameters));
    return parameters;
  }

  static std::string name_of(const Module& holder) {
    const std::string path = holder.path();
    return repr::type_name(holder) + (path.empty() ? "" : " \"" + path + "\"");
  }

  static std::string describe(const Module& module) {
    std::string settings = module.extra_repr();
    for (const auto& [name, child] : module.children_)
      settings += (settings.empty() ? "" : ", ") + repr::type_name(*child);
    return fmt::format("{}({})", repr::type_name(module), settings);
  }

  /// A layer at or below `module` that is in training mode, and works otherwise in eval mode. Null if none.
  static const Module* mode_dependent_in(const Module& module) {
    const bool depends = dynamic_cast<const Dropout*>(&module) != nullptr ||
                         dynamic_cast<const Dropout2d*>(&module) != nullptr ||
                         dynamic_cast<const StochasticDepth*>(&module) != nullptr ||
                         (dynamic_cast<const BatchNorm*>(&module) != nullptr && !module.buffers_.empty());
    if (depends && module.is_training()) return &module;
    for (const auto& [name, child] : module.children_) {
      if (const Module* const found = mode_dependent_in(*child)) return found;
    }
    return nullptr;
  }

  /// `callee` is about to run, as the unregistered member or as a part of it.
  static void check_mode(const Module& callee, const std::string& holder_name, bool holder_is_training) {
    const Module* const layer = mode_dependent_in(callee);
    if (layer == nullptr) return;
    const std::vector<Tensor> parameters = parameters_in(callee.tree_root());
    // One that is not frozen may yet be given to an optimiser, and is named at its first gradient if not.
    if (parameters.empty() ||
        (holder_is_training && std::ranges::any_of(parameters, &Tensor::requires_grad)) ||
        any_is_optimised(parameters))
      return;
    throw Error(
        fmt::format("{} has a member {} that was not passed to add, so its {} would stay in training mode, "
                    "and nothing of it would be saved: make it with add(\"name\", ...), or call eval() on it",
                    holder_name, describe(callee.tree_root()), repr::type_name(*layer)));
  }

  /// A holder without parameters can have no optimiser, and so is refused `at_once`.
  static void check_member(const Module& member, const std::string& holder_name, bool at_once = false) {
    const std::vector<Tensor> parameters = parameters_in(member);
    const std::string fault = fmt::format(
        "{} has a member {} that was not passed to add, so it would not be trained, moved or saved: make it "
        "with add(\"name\", ...)",
        holder_name, describe(member));
    // No gradient would ever tell of these statistics.
    if (parameters.empty() && !member.buffers_.empty() && dynamic_cast<const BatchNorm*>(&member) != nullptr)
      throw Error(fault);
    const std::string message = fault + ", or freeze it with requires_grad_(false) and eval()";
    for (const Tensor& parameter : parameters) {
      if (at_once && parameter.requires_grad() && !is_optimised(parameter)) throw Error(message);
      refuse_gradient(parameter, message);
    }
  }

  static void check_inside(const Module& holder, bool at_once) {
    for (const Module* const member : inside(holder)) {
      check_member(*member, roots().by_address.at(member).holder = name_of(holder), at_once);
      for (const auto& [name, child] : member->children_) check_inside(*child, at_once);
    }
    for (const auto& [name, child] : holder.children_) check_inside(*child, at_once);
  }

  /// For a root whose forward() runs unseen. What it holds by a pointer or in a container was made after it,
  /// on the heap. A model of its own, such as a teacher, would have been listed or put in eval mode.
  static void check_heap(const Root& holder) {
    for (const auto& [address, root] : roots().by_address) {
      const Module& member = *root.module;
      if (root.maker != std::this_thread::get_id() || root.listed_at != 0 ||
          member.birth_ <= holder.module->birth_ || member.birth_ > holder.listed_at)
        continue;
      if (member.training_ && dynamic_cast<const Layer*>(&member) != nullptr && !is_on_this_stack(address))
        check_member(member, name_of(*holder.module));
    }
  }
};

void Unregistered::add_root(Module& module) {
  const std::lock_guard lock(roots().mutex);
  roots().by_address.emplace(&module, Root{&module});
}

void Unregistered::remove_root(const Module& module) {
  const std::lock_guard lock(roots().mutex);
  roots().by_address.erase(&module);
}

std::vector<Module*> Unregistered::inside(const Module& holder) {
  const std::lock_guard lock(roots().mutex);
  const detail::ModuleEnd& end = holder;
  std::vector<Module*> members;
  for (auto root = roots().by_address.lower_bound(dynamic_cast<const void*>(&holder)),
            last = roots().by_address.lower_bound(&end);
       root != last; ++root) {
    if (root->second.module != &holder) members.push_back(root->second.module);
  }
  return members;
}

void Unregistered::on_listing(const Module& module) {
  const std::lock_guard lock(roots().mutex);
  const Module& tree = module.tree_root();
  Root& root = roots().by_address.at(&tree);
  if (root.has_run) return;
  // A constructor may list parameters before it has made every member, so a new model is searched again.
  const std::vector<Tensor> parameters = Tree::parameters_in(tree);
  Tree::check_inside(tree, parameters.empty());
  if (root.holder.empty()) std::ranges::for_each(parameters, accept_gradient);
  root.listed_at = next_birth();
}

void Unregistered::on_outermost_call(const Module& callee) {
  if (!callee.is_training()) return;
  const std::lock_guard lock(roots().mutex);
  Root& root = roots().by_address.at(&callee.tree_root());
  if (!root.holder.empty()) Tree::check_mode(callee, root.holder, /*holder_is_training=*/true);
  if (is_grad_enabled() && root.listed_at != 0 && !std::exchange(root.has_run, true)) Tree::check_heap(root);
}

void Unregistered::on_foreign_call(const Module& caller, const Module& callee) {
  if (!callee.is_training()) return;
  const std::lock_guard lock(roots().mutex);
  const Module& tree = callee.tree_root();
  const bool was_listed = roots().by_address.at(&tree).listed_at != 0;
  // A model may use a part of another, which was there before it or has a user of its own.
  if (&tree != &callee && (was_listed || tree.birth_ < caller.birth_)) return;
  const std::vector<Tensor> parameters = Tree::parameters_in(tree);
  if (parameters.empty() || any_is_optimised(parameters)) return;
  Tree::check_mode(callee, Tree::name_of(caller), caller.training_);
  // A program without optimisers updates whatever it lists.
  if (was_listed && !any_is_optimised(Tree::parameters_in(caller.tree_root()))) return;
  if (is_grad_enabled() && std::ranges::any_of(parameters, &Tensor::requires_grad))
    Tree::check_member(tree, Tree::name_of(caller));
}

void Unregistered::pass_mode_on(const Module& holder) {
  for (Module* const member : inside(holder)) {
    if (Tree::parameters_in(*member).empty()) member->train(holder.training_);
  }
}

bool Unregistered::takes_callers_mode(const Module& root) {
  return !root.mode_was_set_ && Tree::parameters_in(root).empty();
}

UnregisteredTensors::UnregisteredTensors(const Module& callee, const Tensor& input) : callee_(callee) {
  if (callee.tree_parent_ != nullptr || !is_grad_enabled()) return;
  const std::lock_guard lock(roots().mutex);
  Root& root = roots().by_address.at(&callee);
  if (root.listed_at == 0 || std::exchange(root.has_run, true)) return;
  for (const Tensor& tensor : loose_leaves(callee.birth_, root.listed_at)) {
    if (!input.defined() || !is_same(tensor, input)) tensors_.emplace_back(tensor, uses_of(tensor));
  }
}

void UnregisteredTensors::guard_those_used() const {
  for (const auto& [tensor, uses] : tensors_) {
    if (uses_of(tensor) == uses) continue;
    refuse_gradient(tensor,
                    fmt::format("{} has a member tensor {} that needs a gradient but was not passed to "
                                "add_parameter, so it would not be trained, moved or saved: make it with "
                                "add_parameter(\"name\", ...)",
                                repr::type_name(callee_), tensor.shape()));
  }
}

}  // namespace wick::nn
