// Where in a model this thread is. Errors, the profile and the record of ops all take their names from here.
#pragma once

#include <string>
#include <utility>

namespace wick {

/// A named stretch of work, such as a layer's call, which lasts as long as the object.
class Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Such as "layer3.0.conv1". It is empty outside any scope, and in the outermost module.
  static std::string current_path() { return innermost_ == nullptr ? "" : innermost_->path(); }

 protected:
  Scope() : outer_(std::exchange(innermost_, this)) {}
  ~Scope() { innermost_ = outer_; }

 private:
  /// It is asked for only when something needs the name, so entering a scope costs two stores.
  virtual std::string path() const = 0;

  static inline thread_local const Scope* innermost_ = nullptr;
  const Scope* outer_;
};

}  // namespace wick
