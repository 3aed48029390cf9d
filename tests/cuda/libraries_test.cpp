// The loading of NVIDIA's real libraries, by programs that are built without the emulator.
#include <gmock/gmock.h>

#include "tests/recipes/process.h"
#include "tests/recipes/striped_mnist.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct NvidiaLibraries : testing::Test {
  NvidiaLibraries() {
    if (WICK_HAS_NCCL) files.emplace_back("libnccl.so.2");
  }

  /// With this variable, the dynamic loader names each file that it maps.
  Ended traced(std::vector<std::string> command) const {
    command.insert(command.begin(), {"/usr/bin/env", "LD_DEBUG=files"});
    return run_in(dir.path(), command);
  }

  /// The lines of the error, when `content` is found under the name `file`.
  std::vector<std::string> errors_with(const std::string& file, const std::string& content) const {
    write_file(dir / file / file, content);
    const Ended ended =
        run_in(dir.path(), {"/usr/bin/env", "LD_LIBRARY_PATH=" + (dir / file).string(), WICK_LIBRARIES});
    EXPECT_EQ(ended.status, 1) << file;
    return lines_of(ended.errors);
  }

  std::vector<std::string> files{"libcublasLt.so.13", "libcudnn.so.9"};
  TempDir dir;
};

TEST_F(NvidiaLibraries, ARunOnTheCpuMapsNone) {
  write_striped_mnist(dir / "data", "train", 4);
  write_striped_mnist(dir / "data", "t10k", 2);
  const Ended ended = traced({WICK_MNIST, "--device", "cpu", "--out", "out"});
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.errors, HasSubstr("file=libc.so"));
  for (const char* name : {"libcublas", "libcudnn", "libnccl", "libnvjpeg"})
    EXPECT_THAT(ended.errors, Not(HasSubstr(name)));
}

TEST_F(NvidiaLibraries, EachIsLoadedOnDemandAndHasAllThatWickCalls) {
  const Ended ended = traced({WICK_LIBRARIES});
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.out, ContainsRegex("^cuDNN 9\\.[0-9.]+, cuBLASLt 13\\."));
  for (const std::string& file : files) {
    EXPECT_THAT(ended.errors, HasSubstr("file=" + file + " [0];  dynamically loaded by"));
    EXPECT_THAT(ended.out, HasSubstr("/" + file + "\n"));
  }
}

TEST_F(NvidiaLibraries, OneThatCannotBeLoadedIsNamed) {
  for (const std::string& file : files) {
    EXPECT_THAT(errors_with(file, ""),
                ElementsAre(AllOf(HasSubstr("the GPU needs " + file), HasSubstr("file too short"),
                                  HasSubstr("LD_LIBRARY_PATH"))));
  }
}

TEST_F(NvidiaLibraries, AFunctionThatOneLacksIsNamed) {
  EXPECT_THAT(errors_with("libcudnn.so.9", read_file(OTHER_LIBRARY)),
              ElementsAre(StartsWith("cuDNN: the GPU needs cudnnGetVersion, but the library lacks it")));
}

}  // namespace
}  // namespace wick::test
