#include "wick/base/progress_bar.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>

#include <sstream>

#include "wick/base/descriptor.h"

namespace wick::io {
namespace {

const std::string erase = "\r\x1b[K";

TEST(ProgressBar, IsAnOccasionalPlainLineOffATerminal) {
  std::ostringstream out;
  ProgressBar bar(out, std::nullopt, /*first_line=*/2, /*interval=*/10);
  for (int second = 1; second <= 25; ++second) {
    bar.update(std::to_string(second), second, 25, second);
    if (second == 13) bar.print("note");
  }
  bar.flush();
  EXPECT_EQ(out.str(), "2\n12\nnote\n22\n25\n");
}

TEST(ProgressBar, ShowsWhereWorkOfUnknownLengthEnded) {
  for (const std::optional<int> columns : {std::optional<int>(), {80}}) {
    std::ostringstream out;
    ProgressBar bar(out, columns, 0, 10);
    bar.update("a", 1, -1, 0);
    bar.update("b", 2, -1, 0.01);
    bar.update("c", 3, -1, 0.02);
    bar.flush();
    EXPECT_EQ(out.str(), columns ? erase + "a" + erase + "c" : "a\nc\n");
  }
}

TEST(ProgressBar, RedrawsBelowPrintedLinesOnATerminal) {
  const std::string half = "[=====     ] half";
  std::ostringstream out;
  {
    ProgressBar bar(out, static_cast<int>(half.size()) + 1, 5, 5);
    bar.update("half", 2, 4, 1);
    bar.print("note");
    bar.update("done", 4, 4, 1);
    bar.print("after");
  }
  EXPECT_EQ(out.str(), erase + half + erase + "note\n" + half + erase + "[==========] done\nafter\n");
}

TEST(ProgressBar, FitsANarrowTerminalAndEndsItsLineWhenLeftEarly) {
  std::ostringstream out;
  ProgressBar(out, 9, 5, 5).update("step 1/4  loss 1.0", 1, 4, 1);
  EXPECT_EQ(out.str(), erase + "step 1/4\n");
}

TEST(ProgressBar, KnowsATerminalAndItsWidth) {
  const Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY));
  const winsize size{24, 97, 0, 0};
  ASSERT_EQ(ioctl(terminal.get(), TIOCSWINSZ, &size), 0);
  setenv("TERM", "dumb", 1);
  EXPECT_EQ(terminal_columns(terminal.get()), std::nullopt);
  setenv("TERM", "xterm", 1);
  EXPECT_EQ(terminal_columns(terminal.get()), 97);
  EXPECT_EQ(terminal_columns(Descriptor(open("/dev/null", O_WRONLY)).get()), std::nullopt);
}

}  // namespace
}  // namespace wick::io
