#include "wick/fetch/archive.h"

#include <map>

#include "tests/tensor/io/recorded.h"

namespace wick::test {
namespace {

using Members = std::map<std::string, std::string>;

struct Archive : ReaderTest {
  Members unpack() const {
    const io::InputFile file("unpack", path);
    Members members;
    for (io::Archive archive(file); archive.next();) {
      io::Cursor content = archive.content();
      members[archive.name()] = content.text(content.left());
    }
    return members;
  }

  void expect_refused(const std::string& content, const std::string& cause) const {
    write_file(path, content);
    expect_error([&] { unpack(); }, cause);
  }
};

TEST_F(Archive, GivesEachRegularFile) {
  Members expected = {{"folder/é.bin", ""}, {"folder/empty", ""}, {"last", "the end"}};
  for (int i = 0; i < 500; ++i) expected["folder/é.bin"] += "0123456789";
  for (const std::string& name : cases_under("weight_files/archives")) {
    SCOPED_TRACE(name);
    write_file(path, recorded_file(name));
    EXPECT_EQ(unpack(), expected);

    const io::InputFile file("unpack", path);
    std::map<std::string, io::Cursor> kept;
    for (io::Archive archive(file); archive.next();) kept.emplace(archive.name(), archive.lasting_content());
    for (auto& [member, content] : kept) EXPECT_EQ(content.text(content.left()), expected.at(member));
  }
}

TEST_F(Archive, VerifiesChecksums) {
  std::string gzip = recorded_file("weight_files/archives/tar_gz");
  gzip[gzip.size() - 6] ^= 1;
  expect_refused(gzip, "cut short or damaged");
  std::string zip = recorded_file("weight_files/archives/zip");
  zip[zip.find("the end")] ^= 1;
  expect_refused(zip, "cut short or damaged");
}

TEST_F(Archive, RefusesWhatItCannotHoldBeforeAllocating) {
  expect_refused(recorded_file("weight_files/bad/past_the_limit"), "more than the limit of 8 GiB");
  expect_refused(recorded_file("weight_files/bad/past_its_size"), "cut short of the 1073741824 bytes");
  expect_refused(recorded_file("weight_files/archives/tar").substr(0, 5000), "cut short of the 5000 bytes");
  expect_refused(recorded_file("weight_files/bad/lzma"), "not with deflate");
  expect_refused("<html>", "HTML page, not a zip or tar archive");
}

TEST_F(Archive, SurvivesDamage) {
  for (const std::string& name : cases_under("weight_files/archives"))
    expect_survives_damage(recorded_file(name), 200, [&] { unpack(); });
}

}  // namespace
}  // namespace wick::test
