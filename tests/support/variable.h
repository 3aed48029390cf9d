// An environment variable that is changed for a while.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace wick::test {

class Variable {
 public:
  /// Without a value, it is unset.
  explicit Variable(const char* name, const std::optional<std::string>& value = std::nullopt) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  ~Variable() { set(old_); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  void set(const std::optional<std::string>& value) const {
    value ? setenv(name_, value->c_str(), 1) : unsetenv(name_);
  }

  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace wick::test
