#include "wick/train/logs/progress.h"

#include <gtest/gtest.h>

#include <sstream>

namespace wick::training {
namespace {

TEST(Progress, IsAnOccasionalPlainLineOffATerminal) {
  std::ostringstream out;
  Progress progress(out, std::nullopt, 0, 10000);
  progress.update({.step = 1, .samples = 100, .seconds = 1, .loss = 3});
  progress.update({.step = 10, .samples = 1000, .seconds = 5, .loss = 2.5});
  progress.update({.step = 11, .samples = 1100, .seconds = 6, .loss = 2});
  progress.print("note");
  progress.update({.step = 10000, .samples = 7000, .seconds = 7, .loss = 0.125});
  EXPECT_EQ(out.str(),
            "step 10/10000  loss 2.5000  200 images/s  1:23:15 left\n"
            "note\n"
            "step 10000/10000  loss 0.1250  1000 images/s  took 0:07\n");
}

TEST(Progress, RedrawsBelowPrintedLinesOnATerminal) {
  const std::string erase = "\r\x1b[K";
  const std::string half = "[=====     ] step 2/4  loss 1.0000  1.0 images/s  1:01 left";
  std::ostringstream out;
  {
    Progress progress(out, static_cast<int>(half.size()) + 1, 0, 4);
    progress.update({.step = 2, .samples = 61, .seconds = 61, .loss = 1});
    progress.print("note");
    progress.update({.step = 4, .samples = 62, .seconds = 62, .loss = 0.5});
    progress.print("after");
  }
  EXPECT_EQ(out.str(), erase + half + erase + "note\n" + half + erase +
                           "[==========] step 4/4  loss 0.5000  1.0 images/s  took 1:02\nafter\n");
}

TEST(Progress, FitsANarrowTerminalAndEndsItsLineWhenLeftEarly) {
  std::ostringstream out;
  Progress(out, 9, 0, 4).update({.step = 1, .samples = 1, .seconds = 1, .loss = 1});
  EXPECT_EQ(out.str(), "\r\x1b[Kstep 1/4\n");
}

}  // namespace
}  // namespace wick::training
