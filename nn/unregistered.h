// The layers and trainable tensors that a module holds but was not told of with add. C++ cannot list an
// object's members, so they are known by where they lie, when they were made and who calls them. None is an
// error until it gets a gradient that no optimiser will use, or runs in the wrong mode.
#pragma once

#include <vector>

#include "wick/nn/module.h"

namespace wick::nn {

class Unregistered {
 public:
  /// A module that has no parent is a root, and only a root can be an unregistered member.
  static void add_root(Module& module);
  static void remove_root(const Module& module);
  /// The roots that lie in `holder` itself, and so move with it.
  static std::vector<Module*> inside(const Module& holder);

  /// The parameters of some part of this module's tree are being listed, so the tree is complete.
  static void on_listing(const Module& module);
  /// `callee` is about to run outside any layer.
  static void on_outermost_call(const Module& callee);
  /// `callee` is about to run within `caller`, but is of another tree.
  static void on_foreign_call(const Module& caller, const Module& callee);

  // A member without parameters, such as a Dropout, needs nothing but its holder's mode.
  static void pass_mode_on(const Module& holder);
  static bool takes_callers_mode(const Module& root);

 private:
  struct Tree;
};

/// Watches a root's first call for tensors that need a gradient, were made along with it, and are not its
/// input.
class UnregisteredTensors {
 public:
  UnregisteredTensors(const Module& callee, const Tensor& input);
  void guard_those_used() const;

 private:
  const Module& callee_;
  /// Each with the number of its uses so far.
  std::vector<std::pair<Tensor, int64_t>> tensors_;
};

}  // namespace wick::nn
