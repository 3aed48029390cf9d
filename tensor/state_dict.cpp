#include "wick/tensor/state_dict.h"

#include <algorithm>

#include "wick/tensor/check.h"

namespace wick {

StateDict::StateDict(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) set(name, tensor);
}

void StateDict::set(const std::string& name, const Tensor& tensor) {
  if (!tensor.defined()) fail("StateDict", "\"{}\" is undefined, but a tensor is expected", name);
  const auto [position, is_new] = positions_.try_emplace(name, entries_.size());
  if (is_new) {
    entries_.emplace_back(name, tensor);
  } else {
    entries_[position->second].second = tensor;
  }
}

bool StateDict::erase(const std::string& name) {
  const auto found = positions_.find(name);
  if (found == positions_.end()) return false;
  const size_t gap = found->second;
  positions_.erase(found);
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(gap));
  for (size_t i = gap; i < entries_.size(); ++i) positions_[entries_[i].first] = i;
  return true;
}

const Tensor& StateDict::at(const std::string& name) const {
  const auto found = positions_.find(name);
  if (found != positions_.end()) return entries_[found->second].second;
  constexpr int64_t most_shown = 8;
  std::string names;
  for (int64_t i = 0; i < std::min(size(), most_shown); ++i)
    names += fmt::format("{} \"{}\"", i == 0 ? "; they are" : ",", entries_[i].first);
  fail("StateDict", "none of its {} entries is named \"{}\"{}{}", size(), name, names,
       size() > most_shown ? ", ..." : "");
}

}  // namespace wick
