// Text of another encoding as UTF-8, through iconv.
#pragma once

#include <iconv.h>

#include <string>

#include "wick/base/input_file.h"

namespace wick::data {

class Recoder {
 public:
  /// `file` is for the errors, and must outlive this.
  Recoder(const io::InputFile& file, const char* encoding);
  ~Recoder() { iconv_close(state_); }
  Recoder(const Recoder&) = delete;
  Recoder& operator=(const Recoder&) = delete;

  /// Takes the text's next piece, which may end within a character. An empty piece ends the text.
  void recode(std::string& piece);

 private:
  const io::InputFile& file_;
  const char* encoding_;
  iconv_t state_;
  std::string unread_;
};

}  // namespace wick::data
