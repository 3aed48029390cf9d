// The exception that Wick throws.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

namespace wick {

/// Its message names the operation, what it got and what it wanted.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);

 private:
  /// While a copy of the exception lives, so does this, which lets a destructor learn what was thrown.
  std::shared_ptr<const std::string> message_;
};

}  // namespace wick
