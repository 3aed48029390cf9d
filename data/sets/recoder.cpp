#include "wick/data/sets/recoder.h"

namespace wick::data {

Recoder::Recoder(const io::InputFile& file, const char* encoding)
    : file_(file), encoding_(encoding), state_(iconv_open("UTF-8", encoding)) {
  if (reinterpret_cast<intptr_t>(state_) == -1)
    file.refuse("it is {} text, which this system cannot read; save it as CSV in UTF-8", encoding);
}

void Recoder::recode(std::string& piece) {
  const bool has_ended = piece.empty();
  unread_ += piece;
  // No byte becomes more than three.
  piece.resize(3 * unread_.size());
  char* in = unread_.data();
  char* out = piece.data();
  size_t in_left = unread_.size();
  size_t out_left = piece.size();
  if (iconv(state_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) &&
      (errno != EINVAL || has_ended))
    file_.refuse("it is neither UTF-8 nor whole {} text; save it as CSV in UTF-8", encoding_);
  piece.resize(piece.size() - out_left);
  unread_.erase(0, unread_.size() - in_left);
}

}  // namespace wick::data
