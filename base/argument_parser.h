// Reading a command line, for the training programs and the `wick` tool. It knows nothing else of Wick.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "wick/base/numbers.h"

namespace wick::args {

struct BadCommandLine : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Its message is the help.
struct HelpWanted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What may follow the last operand.
enum class Rest : uint8_t {
  nothing,
  more_of_the_last,
  /// Whatever follows the first operand is passed on, word for word.
  arguments,
};

struct Syntax {
  std::string name{};
  /// The texts that open and close --help.
  std::string about{};
  std::string example{};
  /// The words that are not flags, as the help names them.
  std::vector<std::string> operands{};
  Rest rest = Rest::nothing;
};

/// Each flag has a variable, which holds its default and receives its value. The last value given wins.
class Parser {
 public:
  /// `words` starts with the program's name, and must outlive this.
  Parser(Syntax syntax, std::span<const char* const> words);
  ~Parser();

  void add_switch(const std::string& name, const std::string& help, bool& target, bool given = true);
  /// A switch that undoes `other`, which was added before. Of the two, the last one given wins.
  void add_opposite(const std::string& name, const std::string& help, const std::string& other);
  /// `target` is a T or an optional one.
  template <class T, class Target>
  void add_number(const std::string& name, const std::string& help, Target& target,
                  T low = std::numeric_limits<T>::lowest(), T high = std::numeric_limits<T>::max()) {
    const auto show = [&target] {
      const std::optional<T> value = target;
      return value ? fmt::to_string(*value) : "";
    };
    const std::string wanted = std::is_integral_v<T> ? fmt::format("a whole number from {} to {}", low, high)
                               : low == 0            ? "a finite number of at least 0"
                                                     : "a finite number";
    add(name, std::is_integral_v<T> ? "N" : "X", help, show, [=, &target](const std::string& text) {
      // CLI11's own conversions read 010 as octal, wrap a negative round to unsigned, and let NaN into a
      // range.
      const std::optional<T> value = parse_number<T>(text);
      if (!(value && *value >= low && *value <= high)) refuse_value(name, text, wanted);
      target = *value;
    });
  }
  /// `kind` is what the help calls the value.
  void add_path(const std::string& name, const std::string& kind, const std::string& help,
                std::filesystem::path& target);
  void add_text(const std::string& name, const std::string& help, std::string& target,
                const std::string& kind = "TEXT");
  /// Narrows a flag that was added before.
  void limit_to(const std::string& name, const std::vector<std::string>& choices);
  /// The flag still works, but the help leaves it out.
  void hide(const std::string& name);

  /// Returns the operands, or throws HelpWanted or BadCommandLine.
  std::vector<std::string> parse();
  /// Whether parse() found the flag or its opposite.
  bool was_given(const std::string& name) const;
  bool is_path(const std::string& name) const;
  /// Takes a value as settings() shows it.
  void set(const std::string& name, const std::string& value);
  /// Each flag with the value that its variable has now.
  std::vector<std::pair<std::string, std::string>> settings() const;

 private:
  [[noreturn]] static void refuse_value(const std::string& flag, const std::string& text,
                                        const std::string& wanted);
  using Show = std::function<std::string()>;
  using Store = std::function<void(const std::string&)>;
  void add(const std::string& name, const std::string& kind, const std::string& help, const Show& show,
           const Store& store);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wick::args
