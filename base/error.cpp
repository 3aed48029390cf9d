#include "wick/base/check.h"
#include "wick/base/live_error.h"
#include "wick/base/op_error.h"
#include "wick/base/scope.h"

namespace wick {
namespace {

thread_local std::weak_ptr<const std::string> last_message;

}  // namespace

Error::Error(const std::string& message)
    : runtime_error(message), message_(std::make_shared<std::string>(message)) {
  last_message = message_;
}

std::optional<std::string> live_error() {
  const auto message = last_message.lock();
  return message ? std::optional(*message) : std::nullopt;
}

std::string error_message(std::string_view op, std::string_view message) {
  const std::string place = Scope::current_path();
  return place.empty() ? fmt::format("{}: {}", op, message)
                       : fmt::format("{}: {} (in {})", place, message, op);
}

OpError::OpError(std::string_view op, std::string_view message)
    : Error(error_message(op, message)), summary(Scope::current_path().empty() ? message : what()) {}

void throw_error(std::string_view op, std::string_view message) { throw OpError(op, message); }

}  // namespace wick
