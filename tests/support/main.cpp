// The main() of every test program. GoogleTest's own passes when a filter matches nothing, so a test that is
// renamed would silently leave the runs that name it.
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <iostream>
#include <sstream>

namespace {

bool runs_a_match(const testing::UnitTest& tests, const std::string& pattern) {
  for (int i = 0; i < tests.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *tests.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      const std::string name = std::string(suite.name()) + "." + test.name();
      if (test.should_run() && fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

/// Ends the program unless each pattern before the filter's minus sign selects a test.
struct FilterCheck : testing::EmptyTestEventListener {
  void OnTestProgramStart(const testing::UnitTest& tests) override {
    const std::string filter = testing::GTEST_FLAG(filter);
    const std::string wanted = filter.substr(0, filter.find('-'));
    std::istringstream patterns(wanted.empty() ? "*" : wanted);
    for (std::string pattern; std::getline(patterns, pattern, ':');) {
      if (runs_a_match(tests, pattern)) continue;
      std::cerr << "The pattern " << pattern << " of --gtest_filter=" << filter << " selects no test.\n";
      std::exit(1);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new FilterCheck);
  return RUN_ALL_TESTS();
}
