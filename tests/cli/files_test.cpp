// `wick inspect` and `wick convert`.
#include "tests/cli/tool.h"
#include "tests/data/images/samples.h"
#include "tests/support/expect.h"
#include "tests/train/short_run.h"
#include "wick/nn/linear.h"
#include "wick/tensor/io/file.h"
#include "wick/tensor/io/metadata.h"

namespace wick::test {
namespace {

struct Files : ToolTest {
  Files() {
    save_run(dir / "run", net, {zeros({2, 1, 1, 2}, {DType::uint8}), tensor({0, 2})});
    // Both are from PyTorch.
    write_file(dir / "types.pt", recorded_file("weight_files/good/zip_types"));
    write_file(dir / "training.pt", recorded_file("weight_files/good/first_in_tuple"));
  }

  nn::Linear net{2, 3};
};

TEST_F(Files, InspectListsTensorsAsTheyAreStored) {
  expect({"inspect", "types.pt"}, 0, {"torch.float16   float16   [5]\n", "12 tensors, 60 values"});
  expect({"inspect", "training.pt"}, 0, {"0.w ", "1.momentum "});
  save(StateDict{{"a\x1b[0m\xC2\x9B", zeros({1})}}, dir / "odd.safetensors");
  expect({"inspect", "odd.safetensors"}, 0, {"a\\x1b[0m\\x9b "});
  expect({"inspect", "run/report.html"}, 1, {"it is an HTML page"});
  expect({"inspect", "."}, 1, {"holds runs; give one, such as ./run"});
  std::filesystem::create_directory(dir / "empty");
  expect({"inspect", "empty"}, 1, {"empty has no checkpoint.safetensors; give a file"});
}

TEST_F(Files, InspectDescribesACheckpointAndSeesDamage) {
  expect({"inspect", "run"}, 0,
         {"format version 2", "0, after 0 whole epochs", "the program's own", "0, 1, 2\n", "ToTensor()",
          "model: 2 tensors, 9 values", "run: "});
  const auto stored =
      load_tensor(dir / "run/checkpoint.safetensors", {"run.preprocessing"}).to_vector<uint8_t>();
  EXPECT_THAT(std::string(stored.begin(), stored.end()), testing::StartsWith(R"([{"name":"ToTensor"}])"));
  expect({"inspect", "run", "--key", "model"}, 0, {"weight  float32   [3, 2]\n"});
  std::string bytes = read_file(dir / "run/checkpoint.safetensors");
  bytes[bytes.size() - 50] ^= 1;
  write_file(dir / "damaged", bytes);
  expect({"inspect", "damaged"}, 1, {"checksum does not match"});
  expect({"convert", "damaged", "out.pt"}, 1, {"checksum does not match"});
}

TEST_F(Files, ConvertTakesTheModelAndSaysWhatItLeaves) {
  expect({"convert", "run/checkpoint.safetensors", "out.pt"}, 0, {"wrote 2 tensors", "left out"});
  expect_same(load(dir / "out.pt").at("weight"), net.weight());
  expect({"convert", "training.pt", "model.npz"}, 0, {"left out 1 other tensor;"});
  expect_same(load(dir / "model.npz").at("w"), tensor({1.5, 2}));
  expect({"convert", "training.pt", "rest.npy", "--key", "1"}, 0, {});
  expect_same(load_tensor(dir / "rest.npy"), ones({1}));

  expect({"convert", "run", "all.pt", "--key", "."}, 0, {});
  expect({"convert", "all.pt", "back.safetensors", "--key", "."}, 0, {});
  EXPECT_TRUE(read_file(dir / "back.safetensors") == read_file(dir / "run/checkpoint.safetensors"));
}

TEST_F(Files, ConvertKeepsMetadataOrSaysThatItCannot) {
  save(net.state_dict(), dir / "in.safetensors", {.metadata = {{"licence", "MIT"}}});
  expect({"convert", "in.safetensors", "out.SafeTensors"}, 0, {});
  EXPECT_EQ(io::load_metadata(dir / "out.SafeTensors").at("licence"), "MIT");
  expect({"convert", "in.safetensors", "out.pt"}, 0, {"left out the metadata"});
}

TEST_F(Files, ConvertSaysWhatItWidens) {
  expect({"convert", "types.pt", "out.npz"}, 0,
         {"1 tensor from float16 to float32", "1 tensor from bfloat16 to float32",
          "1 tensor from int8 to int64"});
}

TEST_F(Files, ConvertLosesNothing) {
  const std::string before = read_file(dir / "types.pt");
  std::filesystem::create_symlink("types.pt", dir / "link.pt");
  expect({"convert", "link.pt", "./types.pt", "--overwrite"}, 1, {"is the input itself"});
  expect({"convert", "training.pt", "types.pt"}, 1, {"--overwrite"});
  EXPECT_TRUE(read_file(dir / "types.pt") == before);
  expect({"convert", "types.pt", "out.npy"}, 1, {"holds one tensor, not 12"});
  expect({"convert", "types.pt", "out.onnx"}, 2, {".safetensors"});
  expect({"convert", "training.pt", "out.pt", "--key", "ema"}, 1, {"no tensor under the key"});
  EXPECT_THAT(names_in(dir.path()), testing::ElementsAre("link.pt", "run", "training.pt", "types.pt"));
  expect({"convert", "training.pt", "types.pt", "--overwrite"}, 0, {"wrote 1 tensor"});
}

}  // namespace
}  // namespace wick::test
