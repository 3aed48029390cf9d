// Checkpoints: the states of several objects in one file, with a format version and a checksum.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "wick/tensor/state_dict.h"

namespace wick::training {

/// `{"model", net}` or `{"epoch", epoch}`: a name without dots, and a variable, which it refers to.
class CheckpointPart {
 public:
  template <class Object>
    requires requires(Object& object, const StateDict& state) { object.load_state_dict(state); }
  CheckpointPart(std::string name, Object& object)
      : name_(std::move(name)),
        save_([&object] { return object.state_dict(); }),
        load_([&object](const StateDict& state) { object.load_state_dict(state); }) {}

  template <class Number>
    requires std::is_arithmetic_v<Number>
  CheckpointPart(std::string name, Number& number)
      : name_(std::move(name)),
        save_([&number] { return state_of(number); }),
        load_([&number](const StateDict& state) { number = state.at("value").item<Number>(); }) {}

  /// Loading writes into the tensor, which must have the saved shape and type, or else be undefined.
  CheckpointPart(std::string name, Tensor& tensor);

  const std::string& name() const { return name_; }
  StateDict state_dict() const { return save_(); }
  void load_state_dict(const StateDict& state) const { load_(state); }

 private:
  static StateDict state_of(Scalar number);

  std::string name_;
  std::function<StateDict()> save_;
  std::function<void(const StateDict&)> load_;
};

/// An older file at `path` stays whole until the new one is on the disk.
void save_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path);
/// Checks the whole file, and then loads these parts of it in turn. It may hold others too.
void load_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path);

}  // namespace wick::training
