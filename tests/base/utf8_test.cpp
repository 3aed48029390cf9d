#include "wick/base/utf8.h"

#include <gtest/gtest.h>

namespace wick::test {
namespace {

TEST(Utf8, DecodesAsTheCompilerEncodes) {
  // The first and the last character of each length, and those beside the surrogates.
  const std::string valid = "\x01\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  std::u32string codes;
  for (std::string_view rest = valid; !rest.empty();) codes += io::take_character(rest).value_or(U'?');
  EXPECT_TRUE(codes == U"\x01\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF");
  EXPECT_TRUE(io::is_utf8(valid));
  EXPECT_EQ(io::as_utf8(valid), valid);
}

TEST(Utf8, MarksEachByteThatBelongsToNoCharacter) {
  for (const std::string bad : {"\x80", "\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                                "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "\xE2\x82", "\xFF"}) {
    std::string marks;
    for (size_t i = 0; i < bad.size(); ++i) marks += "\uFFFD";
    EXPECT_EQ(io::as_utf8(bad + "é" + bad), marks + "é" + marks);
    EXPECT_FALSE(io::is_utf8("é" + bad));
  }
}

TEST(Utf8, PrintsNoControlCharacter) {
  // Unicode's category Cc is U+0000 to U+001F and U+007F to U+009F.
  EXPECT_EQ(io::printable(std::string("\0\n\x1b[2J\x1f ~\x7f", 10)), R"(\x00\x0a\x1b[2J\x1f ~\x7f)");
  EXPECT_EQ(io::printable("\u0080\u009F\u00A0é火\x9B"), "\\x80\\x9f\u00A0é火\uFFFD");
}

TEST(Utf8, QuotesAnyBytesAsJson) {
  // Python's json.dumps gives this for the text, decoded with errors="replace".
  EXPECT_EQ(io::json_string("a\"\\\n\x01\u00E9\U0001F600\xFF"), R"("a\"\\\n\u0001\u00e9\ud83d\ude00\ufffd")");
}

}  // namespace
}  // namespace wick::test
