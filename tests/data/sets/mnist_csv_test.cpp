#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/data/sets/set_files.h"
#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"
#include "wick/data/mnist.h"

namespace wick::test {
namespace {

using data::Mnist;
using data::Split;

constexpr int pixels = 28 * 28;

int pixel(int label, int place) { return place % 7 == 0 ? 0 : (label * 50 + place) % 256; }

/// `form` for each place of an image, with its pixel as {0}, the place as {1} and the pixel as a real as {2}.
std::string cells(const std::string& form, int label = 0) {
  std::string text;
  for (int place = 0; place < pixels; ++place)
    text += fmt::format(fmt::runtime(form), pixel(label, place), place, 1.0 * pixel(label, place));
  return text;
}

/// The label is {0} in `form`, and the cells are {1}.
std::string rows(const std::string& form = "{0}{1}\n", const std::string& cell = ",{0}") {
  return fmt::format(fmt::runtime(form), 7, cells(cell, 7)) +
         fmt::format(fmt::runtime(form), 2, cells(cell, 2));
}

const std::string header = "label" + cells(",pixel{1}") + "\n";

/// With the label in the middle.
std::string table_from_the_last_pixel() {
  std::string text;
  for (const int label : {-1, 7, 2}) {
    for (int place = pixels - 1; place >= 0; --place) {
      text += label < 0 ? fmt::format("{}x{},", place / 28 + 1, place % 28 + 1)
                        : fmt::format("{},", pixel(label, place));
      if (place == 100) text += label < 0 ? "Label," : fmt::format("{},", label);
    }
    text += '\n';
  }
  return text;
}

struct MnistCsv : testing::Test {
  Mnist read(const std::string& text) const {
    write_files(dir.path(), {{"train.csv", text}});
    return {dir / "train.csv", Split::train, {.transform = {}}};
  }

  void expect_refused(const std::string& text, const std::string& cause) const {
    expect_error([&] { read(text); }, (dir / "train.csv").string() + ": " + cause);
  }

  TempDir dir;
};

TEST_F(MnistCsv, ReadsEveryFormAlike) {
  const std::map<std::string, std::string> forms = {
      {"bare", rows()},
      {"header", header + rows()},
      {"title", "MNIST in CSV\nexported,2024\n\n" + rows()},
      {"title and header", "MNIST; all rows,,,\n" + header + rows()},
      {"a title that opens with a quotation", "\"MNIST\" in CSV\r\n" + header + rows()},
      {"BOM", "\xEF\xBB\xBF" + rows()},
      {"CRLF", rows("{0}{1}\r\n")},
      {"CR", rows("{0}{1}\r")},
      {"no last newline", rows("\n{0}{1}")},
      {"semicolons", "sep=;\nlabel" + cells(";{1}x") + "\n" + rows("{0}{1}\n", ";{0}")},
      {"decimal commas", rows("{0},0{1}\n", ";{0},0")},
      {"tabs", rows("{0}{1}\n", "\t{0}")},
      {"blank rows", rows("\n{0}{1}\n,,,\n \r\n")},
      {"spaces and a last comma", rows(" {0}{1},\n", ", {0} ")},
      {"quotes", "\"label\"" + cells(",\"p{1}\"") + "\n" + rows("\"{0}\"{1}\n", ",\"{0}\"")},
      {"whole rows in quotes", "\"label" + cells(",p{1}") + "\"\n" + rows("\"{0}{1}\"\n")},
      {"NumPy's savetxt", rows("{0}.0{1}\n", ",{2:.3e}")},
      {"numbered columns", "label" + cells(",{1}") + "\n" + rows()},
      {"pandas's index", "," + header + rows("1000,{0}{1}\n")},
      {"OpenML", cells("pixel{1},") + "class\n" + rows("{1}{0}\n", "{0},")},
      {"an extra column", "label" + cells(",pixel{1}") + ",note\n" + rows("{0}{1},seen\n")},
      {"rows and columns in the names", table_from_the_last_pixel()},
      {"gzip", gzip(header + rows())},
  };
  for (const auto& [name, text] : forms) {
    SCOPED_TRACE(name);
    const Mnist set = read(text);
    ASSERT_THAT(set.targets().to_vector<int64_t>(), testing::ElementsAre(7, 2));
    std::vector<uint8_t> expected(pixels);
    for (int place = 0; place < pixels; ++place) expected[place] = pixel(2, place);
    EXPECT_EQ(set.get(1)[0].to_vector<uint8_t>(), expected);
    offer_seed("mnist_csv", text);
  }
}

TEST_F(MnistCsv, CountsLinesAcrossThePiecesThatItReads) {
  // One of these puts a CR and its LF on either side of the end of the first piece.
  for (const char* start : {"", " "}) {
    std::string text = start + rows("{0}{1}\r\n");
    for (int i = 0; i < 100'000; ++i) text += "\r\n";
    const std::string two = rows();
    for (int i = 0; i < 100; ++i) text += two;
    EXPECT_EQ(read(text).size(), 202);
    expect_refused(text + "1,2", "line 100203, column 3");
  }
}

TEST_F(MnistCsv, AnErrorGivesLineAndColumn) {
  const std::string rest = cells(",{0}").substr(2) + "\n";
  for (const std::string value : {"256", "-1", "0.5", "", "x", "nan", "1e999", "1 2", "4294967296"}) {
    expect_refused(header + rows() + "\n3," + value + rest, "line 5, column 2: the pixel is");
    expect_refused("3," + value + rest + rows(), "line 1, column 2: the pixel is");
  }
  expect_refused(rows() + "10,0" + rest, "line 3, column 1: the label is");
  expect_refused("seven,0" + rest + rows(), "line 1, column 1: the label is");
  expect_refused(rows() + "3,0,0", "line 3, column 4: the row has 3 values, but must have 785");
  expect_refused("3,0,0\n" + rows(), "line 1, column 4: the row has 3 values");
  expect_refused(rows() + "3,0,0" + rest, "line 3, column 786: the row has 786 values");
}

TEST_F(MnistCsv, SaysThatKagglesTestFileHasNoLabels) {
  const std::string unlabelled = cells(",{0}").substr(1) + "\n";
  const std::string cause = "line 1 has 784 pixels and no label, as the test.csv of Kaggle's competition";
  expect_refused(unlabelled, cause);
  expect_refused("id" + cells(",pixel{1}") + "\n1," + unlabelled, cause);
  write_files(dir.path(), {{"train.csv", header + rows()}, {"test.csv", header.substr(6) + unlabelled}});
  EXPECT_EQ(Mnist(dir.path(), Split::train).size(), 2);
  expect_error([&] { Mnist(dir.path(), Split::test); }, "test.csv: " + cause);
}

TEST_F(MnistCsv, SaysWhatElseIsWrong) {
  expect_refused("", "it is empty");
  expect_refused(header, "it is not a CSV file with rows");
  expect_refused(header.substr(0, 6) + header.substr(13) + rows(), "line 1: the header names 783 pixels");
  EXPECT_EQ(read(std::string(99, '\n') + rows()).size(), 2);
  expect_refused(std::string(100, '\n') + rows(), "it is not a CSV file with rows");
  expect_refused("<html>\n<p>Sign in</p>", "it is an HTML page");
  expect_refused(
      "\xFF\xFE"
      "7",
      "it is neither UTF-8 nor whole UTF-16 text");
  expect_refused({0, 0, 8, 3}, "it is not a CSV or .npz file; for IDX files, give the folder");
  expect_refused(rows("{1}{0}\n", "{0},"), "its labels seem to be in the last column");
  expect_refused(gzip(rows() + std::string(2 << 20, '0')), "line 3 is longer than the limit of 1 MiB");
}

TEST_F(MnistCsv, FindsKagglesNamesAndNeverGivesOneTableForBothSplits) {
  const auto one_row = [](int label) { return std::to_string(label) + cells(",0"); };
  write_files(dir.path(), {{"mnist_train.csv", one_row(1)},
                           {"MNIST_test.csv.gz", gzip(one_row(2))},
                           {"fashion-mnist_train.csv/fashion-mnist_train.csv", one_row(3)}});
  EXPECT_EQ(Mnist(dir.path(), Split::train).targets().item<int64_t>(), 1);
  EXPECT_EQ(Mnist(dir.path(), Split::test).targets().item<int64_t>(), 2);
  EXPECT_EQ(data::FashionMnist(dir.path(), Split::train).targets().item<int64_t>(), 3);
  expect_error([&] { data::FashionMnist(dir.path(), Split::test); }, "fashion-mnist_test.csv is missing");
  expect_error([&] { Mnist(dir / "mnist_train.csv", Split::test); }, "by its name it is the training split");
}

TEST_F(MnistCsv, ChangedBytesGiveBothRowsOrAnErrorUnlessTheyAreCut) {
  const std::string text = rows();
  const int refused = count_refused_mutations(text, [&](const std::string& changed) {
    EXPECT_EQ(read(changed).size(), changed.size() > text.find('\n') + 1 ? 2 : 1);
  });
  EXPECT_GT(refused, 250);
}

}  // namespace
}  // namespace wick::test
