#include "wick/nn/models/pretrained/layout.h"

#include <algorithm>
#include <array>
#include <set>

#include "wick/base/numbers.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models::pretrained {
namespace {

using Numbers = std::vector<int64_t>;

/// Takes `pattern` off the start of `text`, and adds what each # stood for to `numbers`. If it does not fit,
/// neither changes.
bool consume(std::string_view pattern, std::string_view& text, Numbers& numbers) {
  std::string_view rest = text;
  Numbers found = numbers;
  for (const char letter : pattern) {
    const size_t length = letter == '#' ? std::min(rest.find_first_not_of("0123456789"), rest.size()) : 1;
    if (letter == '#') {
      const std::optional<int> number = parse_number<int>(rest.substr(0, length));
      if (!number) return false;
      found.push_back(*number);
    } else if (!rest.starts_with(letter)) {
      return false;
    }
    rest.remove_prefix(length);
  }
  text = rest;
  numbers = found;
  return true;
}

class Renamer {
 public:
  struct Result {
    std::string key;
    int third = 0;
  };

  Renamer(const Layout& layout, const StateDict& given) : layout_(layout), given_(given) {
    for (const auto& [key, tensor] : given) {
      std::string_view rest = key;
      Numbers numbers;
      if (!consume_block(rest, numbers)) continue;
      stages_.insert(numbers.front());
      blocks_.insert(numbers);
    }
  }

  Result operator()(const std::string& key) const {
    std::string_view rest = key;
    Numbers numbers;
    const bool is_in_block = consume_block(rest, numbers);
    const std::string block = key.substr(0, key.size() - rest.size());
    const std::string new_block = is_in_block ? fill(layout_.block.to, numbers) : "";
    for (const Rename& rule : is_in_block ? layout_.in_block : layout_.renames) {
      if (!rule.beside.empty() && !given_.contains(block + std::string(rule.beside))) continue;
      if (!consume(rule.from, rest, numbers)) continue;
      if (rule.to.empty()) return {""};
      return {new_block + fill(rule.to, numbers) + std::string(rest), rule.third};
    }
    return {new_block + std::string(rest)};
  }

 private:
  bool consume_block(std::string_view& key, Numbers& numbers) const {
    return !layout_.block.from.empty() && consume(layout_.block.from, key, numbers);
  }

  /// The value of a formula such as "2a+1", whose factor and term are single digits.
  int64_t evaluate(std::string_view formula, const Numbers& numbers) const {
    const size_t at = formula.find_first_not_of("0123456789");
    const char name = formula[at];
    const int64_t value = name == 'n'   ? std::distance(blocks_.begin(), blocks_.find(numbers))
                          : name == 's' ? std::ssize(stages_)
                                        : numbers.at(name - 'a');
    return (at > 0 ? formula.front() - '0' : 1) * value +
           (at + 1 < formula.size() ? formula.back() - '0' : 0);
  }

  std::string fill(std::string_view pattern, const Numbers& numbers) const {
    const size_t open = pattern.find('{');
    if (open == std::string_view::npos) return std::string(pattern);
    const size_t close = pattern.find('}');
    return std::string(pattern.substr(0, open)) +
           std::to_string(evaluate(pattern.substr(open + 1, close - open - 1), numbers)) +
           fill(pattern.substr(close + 1), numbers);
  }

  const Layout& layout_;
  const StateDict& given_;
  std::set<int64_t> stages_;
  std::set<Numbers> blocks_;
};

}  // namespace

StateDict rename_keys(const Layout& layout, const StateDict& given) {
  StateDict bare;
  for (const auto& [key, tensor] : given) {
    const std::string rest = key.substr(key.starts_with(layout.wrapper) ? layout.wrapper.size() : 0);
    bare.set(given.contains(rest) ? key : rest, tensor);
  }

  // Whatever cannot take its place keeps a name that the model lacks, and is reported with the others.
  const Renamer rename(layout, bare);
  StateDict renamed;
  std::map<std::string, std::array<std::string, 3>> packed;
  for (const auto& [key, tensor] : bare) {
    const auto [name, third] = rename(key);
    if (third > 0 && packed[name].at(third - 1).empty()) {
      packed[name].at(third - 1) = key;
    } else if (!name.empty()) {
      renamed.set(third > 0 || bare.contains(name) || renamed.contains(name) ? key : name, tensor);
    }
  }
  for (const auto& [name, keys] : packed) {
    std::vector<Tensor> thirds;
    for (const std::string& key : keys) {
      if (!key.empty() && bare.at(key).dim() > 0 &&
          (thirds.empty() || bare.at(key).shape() == thirds[0].shape()))
        thirds.push_back(bare.at(key));
    }
    if (thirds.size() == keys.size()) {
      renamed.set(name, cat(thirds));
      continue;
    }
    for (const std::string& key : keys) {
      if (!key.empty()) renamed.set(key, bare.at(key));
    }
  }
  return renamed;
}

}  // namespace wick::nn::models::pretrained
