#include "wick/nn/module.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "wick/autograd/set_data.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/layer_call.h"
#include "wick/nn/repr.h"
#include "wick/nn/unregistered.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/leaves.h"
#include "wick/tensor/modes.h"

namespace wick::nn {
namespace {

std::vector<Tensor> values(const StateDict& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

void convert(const Tensor& tensor, DType dtype, Device device) {
  if (tensor.dtype() != dtype || tensor.device() != device) {
    const Tensor converted = copy_as(tensor, dtype, device);
    // The count of changes goes on, since it tells whether a head has been trained.
    impl(converted).storage->version = impl(tensor).storage->version.load();
    autograd::set_data(tensor, converted);
  }
}

}  // namespace

Module::Module() : birth_(next_birth()) { Unregistered::add_root(*this); }

Module::Module(Module&& other) noexcept : Module() { *this = std::move(other); }

Module::~Module() { Unregistered::remove_root(*this); }

Module& Module::operator=(Module&& other) noexcept {
  if (this == &other) return *this;
  other.holder_is_moving(other);
  for (Module* const member : Unregistered::inside(other)) member->holder_is_moving(other);
  parameters_ = std::move(other.parameters_);
  buffers_ = std::move(other.buffers_);
  unlisted_ = std::move(other.unlisted_);
  children_ = std::move(other.children_);
  for (const auto& [name, child] : children_) child->tree_parent_ = this;
  class_names_ = std::move(other.class_names_);
  if (std::exchange(training_, other.training_) != other.training_) note_flip(&training_);
  mode_was_set_ = other.mode_was_set_;
  birth_ = other.birth_;
  return *this;
}

void Module::holder_is_moving(const Module& holder) {
  for (const auto& [name, child] : children_) child->holder_is_moving(holder);
}

const Module& Module::tree_root() const {
  return tree_parent_ != nullptr ? tree_parent_->tree_root() : *this;
}

std::string Module::path() const {
  if (tree_parent_ == nullptr) return "";
  const std::string above = tree_parent_->path();
  const auto is_this = [this](const auto& child) { return child.second.get() == this; };
  return (above.empty() ? "" : above + ".") + std::ranges::find_if(tree_parent_->children_, is_this)->first;
}

void Module::check_name(const char* op, const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    fail(op, "the name \"{}\" must not be empty or contain a dot", name);
  }
  const bool is_child =
      std::ranges::any_of(children_, [&](const auto& child) { return child.first == name; });
  if (is_child || parameters_.contains(name) || buffers_.contains(name)) {
    fail(op, "{} already has something named \"{}\", but names must be unique", repr::type_name(*this), name);
  }
}

void Module::add_child(const std::string& name, std::unique_ptr<Module> module) {
  check_name("add", name);
  if (!module) fail("add", "\"{}\" is a null pointer, but must be a module", name);
  Unregistered::remove_root(*module);
  module->tree_parent_ = this;
  // The child may bring training mode into a tree that had none.
  if (!training_) note_change();
  children_.emplace_back(name, std::move(module));
}

Tensor Module::add_parameter(const std::string& name, const Tensor& tensor) {
  check_name("add_parameter", name);
  check_floating("add_parameter", {name, tensor});
  if (!tensor.is_leaf()) {
    fail("add_parameter", "{} {} is the result of an op, but must be a leaf: detach it", name,
         tensor.shape());
  }
  parameters_.set(name, tensor.requires_grad_());
  note_parameter(tensor);
  return tensor;
}

Tensor Module::add_buffer(const std::string& name, const Tensor& tensor) {
  check_name("add_buffer", name);
  check_defined("add_buffer", {name, tensor});
  if (tensor.requires_grad()) {
    fail("add_buffer", "{} {} requires a gradient, but a buffer has none: detach it", name, tensor.shape());
  }
  buffers_.set(name, tensor);
  return tensor;
}

void Module::visit(const char* op, const Visitor& visitor, const std::string& prefix) const {
  if (awaits_input_size()) {
    const std::string place = prefix.empty() ? "" : " \"" + prefix.substr(0, prefix.size() - 1) + "\"";
    fail_not_inferred(op, repr::type_name(*this) + place);
  }
  visitor(prefix, *this);
  for (const auto& [name, child] : children_) child->visit(op, visitor, prefix + name + ".");
}

StateDict Module::distinct(const char* op, StateDict Module::* tensors) const {
  StateDict named;
  std::unordered_set<const TensorImpl*> seen;
  visit(op, [&](const std::string& prefix, const Module& module) {
    for (const auto& [name, tensor] : module.*tensors) {
      if (seen.insert(&impl(tensor)).second) named.set(prefix + name, tensor);
    }
  });
  return named;
}

std::vector<Tensor> Module::parameters() const {
  Unregistered::on_listing(*this);
  return values(distinct("parameters", &Module::parameters_));
}

StateDict Module::named_parameters() const {
  Unregistered::on_listing(*this);
  return distinct("named_parameters", &Module::parameters_);
}

std::vector<Tensor> Module::buffers() const { return values(distinct("buffers", &Module::buffers_)); }
StateDict Module::named_buffers() const { return distinct("named_buffers", &Module::buffers_); }

StateDict Module::state_dict() const {
  StateDict state;
  visit("state_dict", [&](const std::string& prefix, const Module& module) {
    for (const auto& [name, tensor] : module.parameters_) state.set(prefix + name, tensor.detach());
    for (const auto& [name, tensor] : module.buffers_) state.set(prefix + name, tensor.detach());
  });
  return state;
}

std::vector<NamedModule> Module::named_children() {
  std::vector<NamedModule> children;
  children.reserve(children_.size());
  for (const auto& [name, child] : children_) children.push_back({name, *child});
  return children;
}

std::vector<NamedModule> Module::named_modules() {
  std::vector<NamedModule> modules{{"", *this}};
  for (const auto& [name, child] : children_) {
    for (const NamedModule& below : child->named_modules()) {
      modules.push_back({below.name.empty() ? name : name + "." + below.name, below.module});
    }
  }
  return modules;
}

Module& Module::get_submodule(const std::string& path) {
  if (path.empty()) return *this;
  const size_t dot = path.find('.');
  const std::string first = path.substr(0, dot);
  std::string names;
  for (const auto& [name, child] : children_) {
    if (name == first) return dot == std::string::npos ? *child : child->get_submodule(path.substr(dot + 1));
    names += (names.empty() ? "" : ", ") + name;
  }
  fail("get_submodule", "{} has no child \"{}\"; it has {}", repr::type_name(*this), first,
       names.empty() ? "none" : names);
}

void Module::refuse_type(const std::string& path) const {
  fail("get_submodule", "\"{}\" is a {}, and not of the type asked for", path, repr::type_name(*this));
}

void Module::train(bool mode) {
  mode_was_set_ = true;
  if (std::exchange(training_, mode) != mode) {
    note_flip(&training_);
    Unregistered::pass_mode_on(*this);
  }
  for (const auto& [name, child] : children_) child->train(mode);
}

bool Module::is_training() const { return training_ && !is_dry_run() && !LayerCall::follows_eval_mode(); }

void Module::to(Device device) {
  for (const auto tensors : {&Module::parameters_, &Module::buffers_, &Module::unlisted_}) {
    for (const auto& [name, tensor] : distinct("to", tensors)) convert(tensor, tensor.dtype(), device);
  }
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) fail("to", "got {}, but a module's type must be floating", dtype);
  for (const auto tensors : {&Module::parameters_, &Module::buffers_, &Module::unlisted_}) {
    for (const auto& [name, tensor] : distinct("to", tensors)) {
      if (is_floating(tensor.dtype())) convert(tensor, dtype, tensor.device());
    }
  }
}

void Module::requires_grad_(bool requires_grad) {
  for (const auto& [name, tensor] : distinct("requires_grad_", &Module::parameters_)) {
    tensor.requires_grad_(requires_grad);
  }
}

void Module::zero_grad() {
  for (const auto& [name, tensor] : distinct("zero_grad", &Module::parameters_)) tensor.set_grad({});
}

}  // namespace wick::nn
