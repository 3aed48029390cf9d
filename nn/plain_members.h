// Plain members: the layers and trainable tensors that a module holds but was not told of with add.
#pragma once

#include <vector>

#include "wick/nn/module.h"

namespace wick::nn {

/// It finds them in the module itself, behind its pointers and in its vectors. What lies outside the module
/// counts only if it was made after it, since an older object is one that the module merely refers to.
class PlainMembers {
 public:
  /// A module that has no parent is a root, and only a root can be a plain member.
  static void add_root(Module& module);
  static void remove_root(const Module& module);

  /// Searches the tree that `module` is in, unless that has been done. A plain member that then gets a
  /// gradient, and is in no optimiser, is an error.
  static void guard(const Module& module);

  /// The same for a layer that runs within the forward pass of `caller`, wherever it is held. It also refuses
  /// to run a frozen plain member's batch norm or dropout in training mode. `caller` is null outside any
  /// layer.
  static void guard_callee(const Module* caller, const Module& callee);

  /// The plain members without parameters, such as a Dropout, which need nothing but their holder's mode.
  static std::vector<Module*> without_parameters(const Module& holder);
  /// The plain members that lie in `holder` itself, and so move with it.
  static std::vector<Module*> inside(const Module& holder);

 private:
  struct Search;
  struct Guard;
};

}  // namespace wick::nn
