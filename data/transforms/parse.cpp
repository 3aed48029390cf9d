#include "wick/data/transforms/parse.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "wick/base/input_file.h"
#include "wick/tensor/check.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "preprocessing";

/// A word, or the words of a tuple or list.
using Value = std::vector<std::string_view>;

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text), rest_(text) {}

  Transform read() {
    std::vector<Transform> steps;
    if (take("Compose(")) {
      for (; !take(")"); take(", ")) steps.push_back(step());
    } else {
      steps.push_back(step());
    }
    if (!rest_.empty()) refuse();
    return Compose(steps);
  }

 private:
  [[noreturn]] void refuse() const {
    fail(op, "cannot make transforms of {}; a newer Wick may have written it", io::quote(text_));
  }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view word() {
    const std::string_view found = rest_.substr(0, rest_.find_first_of("()[],= "));
    if (found.empty()) refuse();
    rest_.remove_prefix(found.size());
    return found;
  }

  Value value() {
    const std::string_view close = take("(") ? ")" : take("[") ? "]" : "";
    if (close.empty()) return {word()};
    Value words;
    for (; !take(close); take(", ")) words.push_back(word());
    return words;
  }

  Transform step() {
    const std::string_view name = word();
    if (!take("(")) refuse();
    for (; !take(")"); take(", ")) {
      const std::string_view key = word();
      if (!take("=") || !settings_.emplace(key, value()).second) refuse();
    }
    Transform made = make(name);
    if (!settings_.empty()) refuse();
    return made;
  }

  /// Each setting is used once, so one that is left over is unknown.
  Value use(std::string_view key, std::string_view otherwise = "") {
    const auto found = settings_.extract(key);
    if (found.empty() && otherwise.empty()) refuse();
    return found.empty() ? Value{otherwise} : found.mapped();
  }

  template <class T>
  std::vector<T> numbers(const Value& words) const {
    std::vector<T> all;
    for (const std::string_view word : words) {
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), all.emplace_back());
      if (error != std::errc() || end != word.data() + word.size()) refuse();
    }
    return all;
  }

  template <class T>
  T number(const Value& words) const {
    if (words.size() != 1) refuse();
    return numbers<T>(words)[0];
  }

  /// One number stands for both.
  template <class T>
  std::array<T, 2> pair(const Value& words) const {
    if (words.empty() || words.size() > 2) refuse();
    const std::vector<T> all = numbers<T>(words);
    return {all.front(), all.back()};
  }

  /// The position of the word among `names`.
  int choice(const Value& words, std::initializer_list<std::string_view> names) const {
    const auto* found = words.size() == 1 ? std::ranges::find(names, words[0]) : names.end();
    if (found == names.end()) refuse();
    return static_cast<int>(found - names.begin());
  }

  Size2d size(const Value& words) const {
    const auto [height, width] = pair<int64_t>(words);
    return {height, width};
  }

  Padding padding() {
    const Value words = use("padding");
    if (words == Value{"None"}) return 0;
    const auto [left_and_right, top_and_bottom] = pair<int64_t>(words);
    return {left_and_right, top_and_bottom};
  }

  PadOptions pad_options() {
    const int mode = choice(use("padding_mode", "constant"), {"constant", "edge", "reflect", "symmetric"});
    return {number<double>(use("fill", "0")), static_cast<PaddingMode>(mode)};
  }

  InterpolationMode interpolation() {
    choice(use("antialias"), {"True"});
    return static_cast<InterpolationMode>(choice(use("interpolation"), {"nearest", "bilinear", "bicubic"}));
  }

  Transform make(std::string_view name) {
    const auto real = [&](std::string_view key) { return number<double>(use(key)); };
    if (name == "Pad") return Pad(padding(), pad_options());
    if (name == "RandomCrop") {
      const bool if_needed = choice(use("pad_if_needed", "False"), {"False", "True"}) == 1;
      const auto [fill, mode] = pad_options();
      return RandomCrop(size(use("size")), {padding(), if_needed, fill, mode});
    }
    if (name == "CenterCrop") return CenterCrop(size(use("size")));
    if (name == "RandomHorizontalFlip") return RandomHorizontalFlip(real("p"));
    if (name == "Resize") {
      choice(use("max_size"), {"None"});
      const Value sides = use("size");
      const ResizeOptions options{interpolation()};
      return sides.size() == 1 ? Resize(number<int64_t>(sides), options) : Resize(size(sides), options);
    }
    if (name == "RandomResizedCrop") {
      return RandomResizedCrop(size(use("size")),
                               {pair<double>(use("scale")), pair<double>(use("ratio")), interpolation()});
    }
    if (name == "ColorJitter")
      return ColorJitter({real("brightness"), real("contrast"), real("saturation"), real("hue")});
    if (name == "Grayscale") return Grayscale(number<int64_t>(use("num_output_channels")));
    if (name == "ToTensor") return ToTensor();
    if (name == "Normalize") return Normalize(numbers<double>(use("mean")), numbers<double>(use("std")));
    if (name == "Lambda") fail(op, "it has a Lambda, whose code only the training program holds");
    refuse();
  }

  std::string_view text_;
  std::string_view rest_;
  /// Of the step being read.
  std::map<std::string_view, Value> settings_;
};

}  // namespace

Transform parse_transform(std::string_view text) { return Reader(text).read(); }

}  // namespace wick::data
