#include "wick/data/sets/csv.h"

#include <gtest/gtest.h>

#include "tests/data/sets/set_files.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace wick::test {
namespace {

struct Csv : testing::Test {
  /// Each row as its line, and its fields between bars.
  std::string read(const std::string& text) const {
    write_files(dir.path(), {{"labels.csv", text}});
    std::string rows;
    data::read_csv(io::InputFile("test", dir / "labels.csv"), [&](data::CsvRow row, int64_t line) {
      rows += fmt::format("{}:{} ", line, fmt::join(row, "|"));
    });
    return rows;
  }

  TempDir dir;
};

// The fields are those of Python's csv module.
TEST_F(Csv, KeepsSeparatorsQuotesAndLineEndsWithinQuotes) {
  EXPECT_EQ(read("file,label\r\n\"a,b.jpg\",\"the \"\"big\"\"\r\none\"\r\n\r\nc.jpg,,cat"),
            "1:file|label 2:a,b.jpg|the \"big\"\r\none 5:c.jpg||cat ");
  EXPECT_EQ(read("a,b.jpg;cat\n;\nc.jpg;dog\n\x1a"), "1:a,b.jpg|cat 3:c.jpg|dog ");
  EXPECT_EQ(read("a b.jpg\t\tcat\r"), "1:a b.jpg||cat ");
}

TEST_F(Csv, EndsARowThatHasTextAfterAClosingQuote) {
  EXPECT_EQ(read("a,\"big\" cat\n\"b\",dog\n"), "1:a|big\" cat 2:b|dog ");
}

TEST_F(Csv, NamesTheLineOfAQuoteThatIsNeverClosed) {
  for (const size_t length : {1, 2 << 20}) {
    expect_error([&] { read("a,b\nc,\"d\n" + std::string(length, 'e')); },
                 "line 2 has a quote that is never closed");
  }
}

}  // namespace
}  // namespace wick::test
