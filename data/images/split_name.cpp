#include "wick/data/images/split_name.h"

#include <algorithm>
#include <string>
#include <vector>

namespace wick::data {
namespace {

struct Stem {
  std::string_view word;
  Role role;
  WhenLoose when_loose;
};

/// These are in the order of preference. A train is also a vehicle, and "valid" a verdict.
constexpr Stem stems[] = {
    {"train", Role::train, WhenLoose::a_class},     {"training", Role::train, WhenLoose::a_class},
    {"val", Role::val, WhenLoose::in_doubt},        {"valid", Role::val, WhenLoose::a_class},
    {"validation", Role::val, WhenLoose::in_doubt}, {"validate", Role::val, WhenLoose::in_doubt},
    {"eval", Role::val, WhenLoose::in_doubt},       {"evaluation", Role::val, WhenLoose::a_class},
    {"dev", Role::val, WhenLoose::a_class},         {"test", Role::test, WhenLoose::unlabelled},
    {"testing", Role::test, WhenLoose::in_doubt},   {"holdout", Role::test, WhenLoose::in_doubt}};

bool is_filler(std::string_view word) {
  constexpr std::string_view fillers[] = {"set",    "data",      "dataset",   "split", "images",
                                          "image",  "img",       "imgs",      "dir",   "folder",
                                          "photos", "unlabeled", "unlabelled"};
  return std::ranges::count(fillers, word) > 0;
}

/// The name's words in lower case. Digits, punctuation and a capital after a small letter all end a word.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  bool follows_small = false;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    const bool is_small = (letter >= 'a' && letter <= 'z') || (letter & 0x80) != 0;
    if (!is_small && (!is_capital || follows_small)) words.emplace_back();
    if (is_small || is_capital) words.back() += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
    follows_small = is_small;
  }
  std::erase(words, "");
  return words;
}

/// It also finds the stem in "trainset".
const Stem* stem_of(std::string_view word) {
  const auto* found = std::ranges::find_if(stems, [&](const Stem& stem) {
    return word == stem.word || (word.starts_with(stem.word) && is_filler(word.substr(stem.word.size())));
  });
  return found != std::end(stems) ? found : nullptr;
}

}  // namespace

SplitName split_name(std::string_view name) {
  const Stem* found = nullptr;
  bool is_plain = true;
  for (const std::string& word : words_of(name)) {
    const Stem* stem = stem_of(word);
    // A name such as "train_test" is that of neither.
    if (stem != nullptr && found != nullptr && stem->role != found->role) return {};
    if (stem != nullptr) found = stem;
    is_plain = is_plain && (stem != nullptr || is_filler(word));
  }
  if (found == nullptr) return {};
  const auto count = static_cast<int>(std::size(stems));
  if (!is_plain) return {found->role, false, count + 1};
  const bool is_bare = name.size() == found->word.size();
  return {found->role, true, is_bare ? static_cast<int>(found - stems) : count, found->when_loose};
}

bool names_no_class(std::string_view name) { return split_name(name).is_plain || names_only_data(name); }

bool names_only_data(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && std::ranges::all_of(words, is_filler);
}

bool mentions_data(std::string_view name) { return std::ranges::any_of(words_of(name), is_filler); }

}  // namespace wick::data
