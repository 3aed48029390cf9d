// The tool's command line, `wick info` and `wick check`.
#include "tests/cli/tool.h"
#include "tests/recipes/small_sets.h"
#include "tests/recipes/striped_mnist.h"
#include "tests/support/variable.h"

namespace wick::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Tool = ToolTest;
using Check = ToolTest;

TEST_F(Tool, HasHelpWithAnExampleForEachSubcommand) {
  for (const std::string name : {"info", "check", "inspect", "convert", "predict", "launch"}) {
    expect({"--help"}, 0, {"  " + name});
    expect({name, "--help"}, 0, {"Usage: wick " + name, "Example:\n  wick " + name});
  }
  expect({}, 2, {"Usage: wick"});
  EXPECT_THAT(wick({"--version"}).out, testing::MatchesRegex("wick [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Tool, SuggestsWhatWasMeant) {
  expect({"perdict"}, 2, {"did you mean predict?"});
  expect({"version"}, 2, {"did you mean --version?"});
  expect({"frobnicate"}, 2, {"see --help"});
  expect({"predict", "run", "a.jpg", "--jsno"}, 2, {"did you mean --json?"});
  expect({"launch", "--node_rank=1", "true"}, 2, {"--node_rank; did you mean --node-rank?"});
  expect({"export", "run", "a.onnx", "--device", "cpu"}, 2, {"no flag --device"});
  expect({"predict", "run", "a.jpg", "-z"}, 2, {"no flag -z; see --help"});
  expect({"predict", "run"}, 2, {"IMAGE is missing"});
  expect({"predict", "run", "a.jpg", "--top", "0"}, 2, {"--top"});
  expect({"check", "a", "b"}, 2, {"\"b\" was not expected"});
}

TEST_F(Tool, SaysWhyThereIsNoGpu) {
  const Variable hidden("CUDA_VISIBLE_DEVICES", "");
  const std::string out = expect({"info"}, 0, {"cpu (", "libpng 1.", "CPU collectives"});
  EXPECT_THAT(out, testing::ContainsRegex(WICK_HAS_CUDA ? "GPU +none: .*driver"
                                                        : "GPU +none: Wick was built without CUDA"));
}

TEST_F(Check, DescribesAGoodFolderOfSplits) {
  write_photos(dir / "set/train", {"ant", "bee"}, 3, 5, 7);
  write_photos(dir / "set/val", {"bee"}, 2, 9, 7);
  write_photos(dir / "set/val", {"bee"}, 1, 4, 7);
  write_file(dir / "set/train/ant/notes.txt", "");
  write_file(dir / "set/train/__MACOSX/a.jpg", "");
  write_file(dir / "set/test/unlabelled.jpg", "");
  write_file(dir / "set/train.csv", "id,label\n");
  const std::string out =
      expect({"check", "set"}, 0,
             {"6 images of 2 classes in set/train; 2 other files ignored, such as ant/notes.txt",
              "5 pixels high and 7 wide", "4 to 9 pixels high", "val has no images of ant",
              "test has no class folders", " 3          0  ant\n", " 6          2  in all, of 2 classes",
              "No problems"});
  EXPECT_THAT(out, Not(HasSubstr("MNIST")));
}

TEST_F(Check, FindsTheSplitsThatTrainingWould) {
  write_photos(dir / "set/archive/seg_train/seg_train", {"ant", "bee"}, 3, 5, 7);
  write_photos(dir / "set/archive/seg_test/seg_test", {"ant", "bee"}, 2, 5, 7);
  write_photos(dir / "set/archive/seg_pred", {"seg_pred"}, 1, 5, 7);
  for (const char* root : {"set", "set/"}) {
    expect({"check", root}, 0,
           {"the splits archive/seg_train/seg_train, archive/seg_test/seg_test\n", "seg_pred is no split",
            " 3          2  bee\n", "No problems"});
  }
  write_photos(dir / "beside", {"ant", "bee", "test/unknown"}, 1, 5, 7);
  expect({"check", "beside"}, 0, {"test/ left out", " 2  in all, of 2 classes"});
  write_photos(dir / "beside/val", {"ant"}, 4, 5, 7);
  expect({"check", "beside"}, 0, {" 2          4  in all, of 2 classes"});
  for (const char* part : {"unclear/a", "unclear/b"}) write_photos(dir / part, {"ant", "bee"}, 1, 5, 7);
  expect({"check", "unclear"}, 1, {"problem: unclear: its folders can be read in two ways"});
}

TEST_F(Check, UnderstandsLabelFilesAndNames) {
  write_photos(dir / "set", {"images"}, 3, 5, 7);
  write_file(dir / "set/train.csv", "file,tags,split\n0,ant bee,train\n1,bee,train\n2,ant,val\n");
  for (const char* path : {"set", "set/train.csv"}) {
    expect({"check", path}, 0,
           {"Images with a label file", " 2          0  bee\n", " 2          1  in all", "No problems"});
  }
  write_file(dir / "other.csv", "0,ant\n9,bee\n");
  expect({"check", "set", "--labels", "other.csv"}, 1, {"problem: other.csv: line 2 lists \"9\""});
  std::filesystem::create_directory(dir / "named");
  std::filesystem::rename(dir / "set/images/0.pgm", dir / "named/ant_1.pgm");
  expect({"check", "named"}, 1, {"--labels-from-names"});
  expect({"check", "named", "--labels-from-names"}, 0, {" 1  ant\n"});
}

TEST_F(Check, FindsTheSamePhotoInTwoSplitsOrUnderTwoLabels) {
  write_file(dir / "set/train/ant/a.pgm", "P5 2 1 255\nab");
  write_file(dir / "set/train/ant/b.pgm", "P5 2 1 255\ncd");
  write_file(dir / "set/train/ant/c.pgm", "P5 2 1 255\ncd");
  write_file(dir / "set/train/bee/upright.pgm", "P5 1 2 255\nab");
  expect({"check", "set"}, 0, {"note: 1 image repeats one of the same split and label"});
  write_file(dir / "set/train/bee/a.pgm", "P5 2 1 255\nab");
  write_file(dir / "set/val/ant/b.ppm", "P6 2 1 255\ncccddd");
  expect({"check", "set"}, 1,
         {"set/train/ant/b.pgm (train) and set/val/ant/b.ppm (val) have the same pixels",
          "set/train/ant/a.pgm (ant) and set/train/bee/a.pgm (bee) have the same bytes", "2 problems"});
}

// In an ordered loop each thread waits for the one before it, which may have lost its core to another job.
TEST_F(Check, ReportsInOrderWithoutAnOrderedLoop) {
  const std::string program = read_file(WICK_TOOL);
  for (const char* call : {"GOMP_ordered_start", "__kmpc_ordered"})
    EXPECT_EQ(program.find(call), std::string::npos);
  write_photos(dir / "set", {"ant", "bee"}, 20, 5, 7);
  for (const char* name : {"ant/1.pgm", "ant/7.pgm", "bee/3.pgm"}) write_file(dir / "set" / name, "");
  const Variable threads("OMP_NUM_THREADS", "3");
  EXPECT_THAT(expect({"check", "set"}, 1, {}), testing::ContainsRegex("ant/1.pgm.*ant/7.pgm.*bee/3.pgm"));
}

TEST_F(Check, FindsEveryFault) {
  write_photos(dir / "set/train", {"ant", "train"}, 2, 5, 7);
  write_photos(dir / "set/val", {"cow"}, 1, 5, 7);
  std::filesystem::create_directory(dir / "set/train/bare");
  write_file(dir / "set/train/ant/empty.jpg", "");
  write_file(dir / "set/train/train/\x1b[2J.png", "<html>");
  write_file(dir / "set/val/cow/0.pgm", "P5 7 5 255\nshort");
  expect(
      {"check", "set"}, 1,
      {"ant/empty.jpg: it is empty", "train/\\x1b[2J.png: it is an HTML page", "cow/0.pgm: it is cut short",
       "have no images (bare)", "val has classes that train lacks: cow", "5 problems"});
  expect({"check", "set/train"}, 1, {"An image folder\n", " 2  train\n", "3 problems"});
  expect({"check", "set/train/ant"}, 1, {"one level off"});
  expect({"check", "set/train/bare"}, 1, {"Not MNIST"});
  expect({"check", "absent"}, 1, {"absent is not there"});
}

TEST_F(Check, TellsTheStandardSetsAndNamesEachBadFile) {
  for (const char* folder : {"root/MNIST/raw", "root/FashionMNIST/raw"}) {
    write_striped_mnist(dir / folder, "train", 30);
    write_striped_mnist(dir / folder, "t10k", 10);
  }
  expect({"check", "root"}, 0,
         {"MNIST\n30 images", "Fashion-MNIST\n30 images", " 3          1  7 - seven", "Sneaker",
          "28 wide, in grey"});

  write_file(dir / "root/MNIST/raw/t10k-images-idx3-ubyte", "");
  write_file(dir / "root/MNIST/raw/t10k-labels-idx1-ubyte", "<html>");
  write_small_cifar(dir / "root/cifar-10-batches-bin");
  write_file(dir / "root/cifar-100-binary/train.bin", "");
  expect({"check", "root"}, 1,
         {"problem: root/MNIST/raw/t10k-images", "problem: root/MNIST/raw/t10k-labels", "CIFAR-10\n",
          "data_batch_1.bin: ", "data_batch_5.bin: ", "CIFAR-100\n", "test[.bin] is missing", "10 problems"});
}

}  // namespace
}  // namespace wick::test
