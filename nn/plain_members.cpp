#include "wick/nn/plain_members.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "wick/autograd/node.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/dropout.h"
#include "wick/nn/footprint.h"
#include "wick/nn/repr.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/leaves.h"

namespace wick::nn {
namespace {

struct Roots {
  /// It also guards what modules remember of their searches.
  std::recursive_mutex mutex;
  std::map<uintptr_t, Module*> by_address;
  /// The roots that a search has found to be plain members, each with the name of its holder.
  std::map<const Module*, std::string> holders;
  /// How many there have been. While it stays the same, so does the result of a search.
  uint64_t count = 0;
};

/// It is never destroyed, since static modules use it as the program ends.
Roots& roots() {
  static Roots& all = *new Roots;
  return all;
}

/// Among a leaf's hooks, the key of the one that refuses its gradient.
constexpr uint64_t refusal_key = std::numeric_limits<uint64_t>::max();

/// Only for use within a forward or backward pass, since an optimiser's constructor may list parameters.
bool is_in_some_optimiser(const Tensor& leaf) {
  if (!is_optimised(leaf)) ask_optimisers();
  return is_optimised(leaf);
}

void refuse_gradient(const Tensor& leaf, const std::string& message) {
  const auto refuse = [weak = std::weak_ptr(TensorImpl::of(leaf)), message] {
    if (const auto alive = weak.lock(); alive && !is_in_some_optimiser(TensorImpl::handle(alive)))
      throw_error(message);
  };
  // A loop without an optimiser lists the parameters only after its first backward pass.
  if (leaf.requires_grad() && leaf.grad().defined() && !is_optimised(leaf)) throw_error(message);
  if (!leaf.is_leaf()) leaf.retain_grad();
  const autograd::Edge edge = autograd::edge_of(leaf);
  edge.node->outputs[edge.output].post_accumulate_hooks.emplace(refusal_key, refuse);
}

void accept_gradient(const Tensor& leaf) {
  if (const auto& node = impl(leaf).node) node->outputs.front().post_accumulate_hooks.erase(refusal_key);
}

}  // namespace

/// The plain members of one module.
struct PlainMembers::Search {
  explicit Search(const Module& holder) : holder(holder), modules(inside(holder)) {
    const Words own = words_of(holder);
    take(own);
    const auto is_known = [&](uintptr_t word) { return root_at(word) != nullptr || leaf_at(word).defined(); };
    for (const Extent elements : vectors_in(own)) {
      take(read_words(elements, is_known));
      for (uintptr_t next = elements.begin; next < elements.end && root_at(next) != nullptr;
           next = extent_of(*root_at(next)).end) {
        take({next});
      }
    }
  }

  Module* root_at(uintptr_t address) const {
    const auto found = roots().by_address.find(address);
    if (found == roots().by_address.end() || found->second == &holder.tree_root()) return nullptr;
    return found->second->birth_ > holder.birth_ ? found->second : nullptr;
  }

  Tensor leaf_at(uintptr_t address) const { return loose_leaf_at(address, holder.birth_); }

  void take(const Words& words) {
    for (size_t i = 0; i < words.size(); ++i) {
      Module* const module = root_at(words[i]);
      if (module != nullptr && std::ranges::count(modules, module) == 0) modules.push_back(module);
      // Padding may hold a stale address, but hardly a whole handle.
      const Tensor leaf = leaf_at(words[i]);
      if (leaf.defined() && (words.size() - i) * sizeof(uintptr_t) >= sizeof leaf &&
          std::memcmp(&words[i], static_cast<const void*>(&leaf), sizeof leaf) == 0) {
        tensors.push_back(leaf);
      }
    }
  }

  const Module& holder;
  std::vector<Module*> modules;
  std::vector<Tensor> tensors;
};

/// A walk over a tree. It uses none of the calls that list parameters, as those are what start it.
struct PlainMembers::Guard {
  static std::vector<Tensor> parameters_in(const Module& module) {
    std::vector<Tensor> parameters;
    for (const auto& [name, parameter] : module.parameters_) parameters.push_back(parameter);
    for (const auto& [name, child] : module.children_)
      std::ranges::copy(parameters_in(*child), std::back_inserter(parameters));
    return parameters;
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
                         (dynamic_cast<const BatchNorm*>(&module) != nullptr && !module.buffers_.empty());
    if (depends && module.is_training()) return &module;
    for (const auto& [name, child] : module.children_) {
      if (const Module* const found = mode_dependent_in(*child)) return found;
    }
    return nullptr;
  }

  /// `callee` is about to run, as the plain member or as a part of it.
  static void check_mode(const Module& callee, const std::string& holder_name, bool holder_is_training) {
    const Module* const layer = mode_dependent_in(callee);
    if (layer == nullptr) return;
    const std::vector<Tensor> parameters = parameters_in(callee.tree_root());
    // One that is not frozen may yet be given to an optimiser, and is named at its first gradient if not.
    if (parameters.empty() ||
        (holder_is_training && std::ranges::any_of(parameters, &Tensor::requires_grad)) ||
        std::ranges::any_of(parameters, is_in_some_optimiser))
      return;
    throw_error(
        fmt::format("{} has a member {} that was not passed to add, so its {} would stay in training mode, "
                    "and nothing of it would be saved: make it with add(\"name\", ...), or call eval() on it",
                    holder_name, describe(callee.tree_root()), repr::type_name(*layer)));
  }

  void check_member(const Module& member, const std::string& holder_name) const {
    const std::vector<Tensor> parameters = parameters_in(member);
    const std::string fault = fmt::format(
        "{} has a member {} that was not passed to add, so it would not be trained, moved or saved: make it "
        "with add(\"name\", ...)",
        holder_name, describe(member));
    // No gradient would ever tell of these statistics.
    if (parameters.empty() && !member.buffers_.empty() && dynamic_cast<const BatchNorm*>(&member) != nullptr)
      throw_error(fault);
    for (const Tensor& parameter : parameters)
      watch(parameter, fault + ", or freeze it with requires_grad_(false) and eval()");
  }

  void watch(const Tensor& leaf, const std::string& message) const {
    // No optimiser can be made, so no backward pass is to come.
    if (tree_is_empty && leaf.requires_grad() && !is_optimised(leaf)) throw_error(message);
    refuse_gradient(leaf, message);
  }

  void check(const Module& holder, const std::string& path) {
    if (!checked.insert(&holder).second) return;
    const std::string name = repr::type_name(holder) + (path.empty() ? "" : " \"" + path + "\"");
    const Search found(holder);
    const std::vector<Module*> by_value = inside(holder);
    for (Module* const member : found.modules) {
      // Only its own user can have put it in eval mode, as is done with a teacher.
      if (!member->training_ && std::ranges::count(by_value, member) == 0) continue;
      roots().holders[member] = name;
      check_member(*member, name);
      check(*member, "");
    }
    for (const Tensor& tensor : found.tensors) {
      watch(tensor, fmt::format("{} has a member tensor {} that needs a gradient but was not passed to "
                                "add_parameter, so it would not be trained, moved or saved: make it with "
                                "add_parameter(\"name\", ...)",
                                name, tensor.shape()));
    }
    for (const auto& [child_name, child] : holder.children_)
      check(*child, path.empty() ? child_name : path + "." + child_name);
  }

  bool tree_is_empty;
  std::set<const Module*> checked{};
};

void PlainMembers::add_root(Module& module) {
  const std::lock_guard lock(roots().mutex);
  roots().by_address[reinterpret_cast<uintptr_t>(&module)] = &module;
  ++roots().count;
}

void PlainMembers::remove_root(const Module& module) {
  const std::lock_guard lock(roots().mutex);
  roots().by_address.erase(reinterpret_cast<uintptr_t>(&module));
  roots().holders.erase(&module);
}

std::vector<Module*> PlainMembers::inside(const Module& holder) {
  const std::lock_guard lock(roots().mutex);
  const Extent extent = extent_of(holder);
  std::vector<Module*> members;
  for (auto root = roots().by_address.lower_bound(extent.begin);
       root != roots().by_address.end() && root->first < extent.end; ++root) {
    if (root->second != &holder) members.push_back(root->second);
  }
  return members;
}

std::vector<Module*> PlainMembers::without_parameters(const Module& holder) {
  const std::lock_guard lock(roots().mutex);
  if (holder.had_no_followers_at_ == roots().count) return {};
  std::vector<Module*> members = Search(holder).modules;
  std::erase_if(members, [](const Module* member) { return !Guard::parameters_in(*member).empty(); });
  if (members.empty()) holder.had_no_followers_at_ = roots().count;
  return members;
}

void PlainMembers::guard_callee(const Module* caller, const Module& callee) {
  const Module& root = callee.tree_root();
  if (!callee.training_ || (caller != nullptr && &root == &caller->tree_root())) return;
  const std::lock_guard lock(roots().mutex);
  if (caller == nullptr || &root != &callee) {
    if (const auto holder = roots().holders.find(&root); holder != roots().holders.end())
      Guard::check_mode(callee, holder->second, /*holder_is_training=*/true);
    return;
  }
  const std::vector<Tensor> parameters = Guard::parameters_in(callee);
  if (parameters.empty()) return;
  const std::string name = repr::type_name(*caller);
  Guard::check_mode(callee, name, caller->training_);
  const auto is_forgotten = [](const Tensor& parameter) {
    return parameter.requires_grad() && !is_in_some_optimiser(parameter);
  };
  if (is_grad_enabled() && std::ranges::any_of(parameters, is_forgotten))
    Guard{.tree_is_empty = false}.check_member(callee, name);
}

void PlainMembers::guard(const Module& module) {
  const std::lock_guard lock(roots().mutex);
  const Module& root = module.tree_root();
  if (root.guarded_at_ == roots().count) return;
  // A constructor may list parameters before it has made every member, so a new model is searched again.
  // One that has run is not: it may be keeping an input that needs a gradient.
  const std::vector<Tensor> parameters = Guard::parameters_in(root);
  const auto has_run = [](const Tensor& parameter) { return impl(parameter).node != nullptr; };
  if (root.guarded_at_ == 0 || std::ranges::none_of(parameters, has_run)) {
    Guard{.tree_is_empty = parameters.empty()}.check(root, "");
    std::ranges::for_each(parameters, accept_gradient);
  }
  root.guarded_at_ = roots().count;
}

}  // namespace wick::nn
