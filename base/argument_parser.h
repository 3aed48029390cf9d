// Reading a command line, for the training programs and the `wick` tool. It knows nothing else of Wick.
#pragma once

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
  /// Opens --help.
  std::string about{};
  /// The words that are not flags, as the help names them.
  std::vector<std::string> operands{};
  Rest rest = Rest::nothing;
  /// Closes --help.
  std::string example{};
};

/// T is int, int64_t, uint64_t, float or double.
template <class T>
T parse_number(const std::string& flag, const std::string& text, T low, T high);
template <class T>
std::string show_number(T value);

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
      return value ? show_number(*value) : "";
    };
    add(name, std::is_integral_v<T> ? "N" : "X", help, show,
        [=, &target](const std::string& text) { target = parse_number(name, text, low, high); });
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
  /// After parse(), whether the command line has the flag or its opposite.
  bool was_given(const std::string& name) const;
  bool is_path(const std::string& name) const;
  /// Takes a value as settings() shows it.
  void set(const std::string& name, const std::string& value);
  /// Each flag with the value that its variable has now.
  std::vector<std::pair<std::string, std::string>> settings() const;

 private:
  using Show = std::function<std::string()>;
  using Store = std::function<void(const std::string&)>;
  void add(const std::string& name, const std::string& kind, const std::string& help, const Show& show,
           const Store& store);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wick::args
