#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/fetch/download.h"

namespace wick::test {
namespace {

TEST(WithoutCurl, ADownloadSaysWhatToInstallUnlessTheFileIsThere) {
  const TempDir dir;
  const io::Download request = {
      .urls = {"unused"}, .path = dir / "file", .checksum = "md5:900150983cd24fb0d6963f7d28e17f72"};
  expect_error([&] { io::download("test", request); }, "install libcurl4-openssl-dev");
  write_file(request.path, "abc");
  EXPECT_NO_THROW(io::download("test", request));
}

}  // namespace
}  // namespace wick::test
