#include "wick/tensor/io/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace wick::io {
namespace {

constexpr size_t most_keys_shown = 12;

}  // namespace

void Selection::offer(const std::string& name, const std::function<Tensor()>& read,
                      const std::function<StoredForm()>& form) {
  if (pass_on_) return pass_on_(name, read, form);
  std::string inner = name;
  if (!takes_all()) {
    if (!is_under_key(name)) {
      // The suggestion is the name up to the end of the first part in which it differs from the key.
      const size_t agreed = std::ranges::mismatch(name, key_).in1 - name.begin();
      std::string other = quote(name.substr(0, name.find('.', agreed)));
      if (other_keys_.size() < most_keys_shown && std::ranges::find(other_keys_, other) == other_keys_.end())
        other_keys_.push_back(std::move(other));
      return;
    }
    inner = name == key_ ? lone_name : name.substr(key_.size() + 1);
  }
  if (!names_.insert(inner).second) {
    repeated_ = quote(name);
  } else if (listing_ != nullptr) {
    const StoredForm stored = form();
    listing_->push_back({inner, stored.type, stored.shape});
  } else if (!wanted_ || wanted_(inner)) {
    tensors_.set(inner, read());
  }
}

StateDict Selection::finish(const InputFile& file) {
  if (!repeated_.empty()) file.refuse("it names {} twice", repeated_);
  if (names_.empty() && !takes_all()) {
    file.refuse("it has no tensor under the key {}{}{}{}", quote(key_), other_keys_.empty() ? "" : "; try ",
                fmt::to_string(fmt::join(other_keys_, ", ")),
                other_keys_.size() == most_keys_shown ? ", ..." : "");
  }
  return std::move(tensors_);
}

}  // namespace wick::io
