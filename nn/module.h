// Module: a tree of named parameters, buffers and children. Layer: a module from one tensor to one tensor.
//
//   struct Net : nn::Layer {
//     nn::Linear& head = add("head", nn::Linear(784, 10));
//     Tensor forward(const Tensor& x) override { return head(flatten(x, 1)); }
//   };
#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "wick/tensor/state_dict.h"

namespace wick::graph {
struct Graph;
}

namespace wick::nn {

class Layer;
class Module;
struct RecordOptions;

struct NamedModule {
  std::string name;
  Module& module;
};

struct LoadStateDictOptions {
  /// Refuse missing and unexpected keys. Wrong shapes, and a state of which no key matches, always are.
  bool strict = true;
};

struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

namespace detail {

struct ForwardHooks;

/// A virtual base lies after the members of every derived class, so this shows where a module ends.
struct ModuleEnd {
  void* end_of_module = nullptr;
};

}  // namespace detail

/// Children live on the heap and tensors are handles, so what the `add` functions return stays good when a
/// module is moved, or converted with to().
class Module : public virtual detail::ModuleEnd {
 public:
  Module();
  Module(Module&& other) noexcept;
  virtual ~Module();

  // Of the whole tree, under dotted names. A tensor that several modules share is listed once.
  std::vector<Tensor> parameters() const;
  StateDict named_parameters() const;
  std::vector<Tensor> buffers() const;
  StateDict named_buffers() const;

  std::vector<NamedModule> named_children();
  /// This module, named "", and then all below it.
  std::vector<NamedModule> named_modules();
  /// The module at a dotted path such as "layer1.0.conv1".
  Module& get_submodule(const std::string& path);
  /// The same, if it is an M: `net.get_submodule<Layer>("layer4")(x)`.
  template <std::derived_from<Module> M>
  M& get_submodule(const std::string& path) {
    Module& module = get_submodule(path);
    M* const typed = dynamic_cast<M*>(&module);
    if (typed == nullptr) module.refuse_type(path);
    return *typed;
  }

  /// Where it lies in its tree, such as "layer1.0.conv1". That of the root is empty.
  std::string path() const;

  /// Sets the mode of the whole tree. Modules start in training mode.
  virtual void train(bool mode = true);
  void eval() { train(false); }
  bool is_training() const;

  /// Moves parameters, their gradients and buffers. Handles on them, and so optimisers, stay good.
  void to(Device device);
  /// The same for the floating ones.
  void to(DType dtype);
  /// `requires_grad_(false)` freezes every parameter in the tree.
  void requires_grad_(bool requires_grad = true);
  /// Makes every parameter's gradient undefined.
  void zero_grad();

  /// Parameters and buffers under PyTorch's keys, in its order. They are detached, not copied.
  StateDict state_dict() const;
  /// Copies values in, converting type and device. An error lists every key at fault and changes nothing.
  /// Keys may carry PyTorch's `module.` and `_orig_mod.` wrappers, and `num_batches_tracked` may be absent.
  IncompatibleKeys load_state_dict(const StateDict& state, LoadStateDictOptions options = {});

  /// What the outputs stand for, in their order; empty if that is not known. load_pretrained goes by them.
  const std::vector<std::string>& class_names() const { return class_names_; }
  void set_class_names(std::vector<std::string> names) { class_names_ = std::move(names); }

 protected:
  /// Not public, here or in Layer: assigning through a reference to a base would slice.
  Module& operator=(Module&& other) noexcept;

  // Names must be unique within the module, not empty, and free of dots.
  template <std::derived_from<Module> M>
  M& add(const std::string& name, M module) {
    return add(name, std::make_unique<M>(std::move(module)));
  }
  template <std::derived_from<Module> M>
  M& add(const std::string& name, std::unique_ptr<M> module) {
    M* const child = module.get();
    add_child(name, std::move(module));
    return *child;
  }
  /// Makes the floating leaf `tensor` require a gradient, and returns it.
  Tensor add_parameter(const std::string& name, const Tensor& tensor);
  /// State that is saved and moved but not trained.
  Tensor add_buffer(const std::string& name, const Tensor& tensor);

  /// The settings that printing shows between the brackets after the type's name.
  virtual std::string extra_repr() const { return {}; }

 private:
  friend graph::Graph record(Layer& layer, const Tensor& batch, RecordOptions options);
  friend class LayerCall;
  friend class Unregistered;
  friend class UnregisteredTensors;
  friend class Sequential;
  friend class Summary;
  using Visitor = std::function<void(const std::string& prefix, const Module& module)>;

  /// Whether this is a layer that was given `infer` and has no parameters yet.
  virtual bool awaits_input_size() const { return false; }
  /// Tells this tree that `holder`, which it is in or is a member of, leaves its address.
  virtual void holder_is_moving(const Module& holder);
  const Module& tree_root() const;
  void add_child(const std::string& name, std::unique_ptr<Module> module);
  [[noreturn]] void refuse_type(const std::string& path) const;
  void check_name(const char* op, const std::string& name) const;
  /// Calls `visitor` on the tree, parents first. Throws at a layer that awaits its input size.
  void visit(const char* op, const Visitor& visitor, const std::string& prefix = "") const;
  StateDict distinct(const char* op, StateDict Module::* tensors) const;

  StateDict parameters_;
  StateDict buffers_;
  /// Tensors that to() converts, but that are neither listed nor saved.
  StateDict unlisted_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
  std::vector<std::string> class_names_;
  bool training_ = true;
  Module* tree_parent_ = nullptr;
  // For Unregistered: whether train() was ever called, and the module's age.
  bool mode_was_set_ = false;
  uint64_t birth_;
};

class Layer : public Module {
 public:
  Layer() = default;
  Layer(Layer&&) = default;

  virtual Tensor forward(const Tensor& x) = 0;
  /// The way into a layer: errors, the profile and the record then know which layer is running.
  Tensor operator()(const Tensor& x);

  /// After each call, `hook` gets this layer's input and output, and returns the output's replacement or
  /// `{}`. A layer with a hook is not fused with its neighbours, so the output is the layer's own.
  HookHandle register_forward_hook(std::function<Tensor(const Tensor& input, const Tensor& output)> hook);
  bool has_forward_hooks() const;

 protected:
  Layer& operator=(Layer&&) = default;

 private:
  friend class LayerCall;

  std::shared_ptr<detail::ForwardHooks> forward_hooks_;
};

/// The tree as PyTorch prints it, with each module's number of parameters and a line of totals.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace wick::nn
