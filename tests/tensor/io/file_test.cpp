#include "wick/tensor/io/file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>
#include <random>

#include "tests/fuzz/seed.h"
#include "tests/tensor/io/recorded.h"
#include "wick/base/atomic_file.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/error.h"
#include "wick/tensor/io/metadata.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         "}";
}

std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& data) {
  return safetensors("{" + entry("t", dtype, shape, "[0," + std::to_string(data.size()) + "]") + "}", data);
}

struct TensorFile : testing::Test {
  StateDict load_bytes(const std::string& content) const {
    replace_file(path, content);
    return load(path);
  }

  void expect_refused(const std::string& content, const std::string& cause) const {
    expect_error([&] { load_bytes(content); }, cause);
    expect_error([&] { load(path); }, path.string());
  }

  TempDir dir;
  std::filesystem::path path = dir / "weights.safetensors";
};

TEST_F(TensorFile, KeepsOrderTypesShapesAndValues) {
  const Tensor values = arange(6).reshape({2, 3});
  const StateDict saved = {
      {"z", values.to(DType::boolean)}, {"a \"quoted\"\n name é", values.to(DType::bfloat16)},
      {"10", values.to(DType::uint8)},  {"2", values},
      {"", values.to(DType::float64)},  {"empty", zeros({0, 4})},
      {"scalar", full({}, NAN)}};
  save(saved, path);
  const StateDict loaded = load(path);
  EXPECT_EQ(keys(loaded), keys(saved));
  for (const auto& [name, tensor] : saved) {
    EXPECT_EQ(loaded.at(name).dtype(), tensor.dtype());
    expect_same(loaded.at(name), tensor);
  }
  EXPECT_THAT(names_in(dir.path()), ElementsAre("weights.safetensors"));

  save(StateDict(), path);
  EXPECT_TRUE(load(path).empty());
}

TEST_F(TensorFile, WritesRowMajorWhateverTheStrides) {
  const Tensor values = arange(8, {.dtype = DType::float32});
  const auto expect_data = [&](const Tensor& tensor, std::initializer_list<float> expected) {
    save({{"t", tensor}}, path);
    EXPECT_TRUE(read_file(path).ends_with(bytes_of(expected)));
    EXPECT_EQ(load(path).at("t").shape(), tensor.shape());
  };
  expect_data(values.reshape({2, 4}).transpose(0, 1), {0, 4, 1, 5, 2, 6, 3, 7});
  expect_data(values.reshape({1, 2, 2, 2}).contiguous(MemoryFormat::channels_last), {0, 1, 2, 3, 4, 5, 6, 7});
  expect_data(values.slice(0, 1, 8, 3), {1, 4, 7});
  expect_data(values.slice(0, 6).expand({2, 2}), {6, 7, 6, 7});
  expect_data(full({2}, 1.5, {.requires_grad = true}), {1.5, 1.5});
}

TEST_F(TensorFile, AlignsEveryTensor) {
  save({{"odd", ones({3}, {.dtype = DType::uint8})}, {"wide", ones({1}, {.dtype = DType::float64})}}, path);
  EXPECT_EQ(read_file(path).find(bytes_of({1.0})) % 8, 0);
}

TEST_F(TensorFile, WidensHalvesAndNarrowIntegers) {
  const auto expect_loaded = [&](const std::string& dtype, const std::string& data, const Tensor& expected) {
    const std::string content = one_tensor(dtype, to_string(expected.shape()), data);
    offer_seed("safetensors", content);
    const Tensor loaded = load_bytes(content).at("t");
    EXPECT_EQ(loaded.dtype(), expected.dtype());
    expect_same(loaded, expected);
  };
  expect_loaded("F16", bytes_of<uint16_t>({0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0x7e00}),
                tensor({1.0, -2.5, 0x1p-24, 65504, -INFINITY, NAN}));
  expect_loaded("I8", bytes_of<int8_t>({-128, 127}), tensor({-128, 127}));
  expect_loaded("I16", bytes_of<int16_t>({-32768, 5}), tensor({-32768, 5}));
  expect_loaded("U16", bytes_of<uint16_t>({65535}), tensor({65535}));
  expect_loaded("I32", bytes_of<int32_t>({INT32_MIN}), tensor({INT32_MIN}));
  expect_loaded("U32", bytes_of<uint32_t>({UINT32_MAX}), tensor({UINT32_MAX}));
}

TEST_F(TensorFile, PassesOverMetadataAndUnknownFields) {
  const StateDict loaded = load_bytes(
      safetensors("{" + entry("b", "U8", "[1]", "[1,2]") + R"(,"__metadata__":{"dtype":"x","a":"y"},)" +
                      R"("a":{"note":{"k":[1]},"dtype":"U8","shape":[],"data_offsets":[0,1]}}  )",
                  "\x07\x09"));
  EXPECT_THAT(keys(loaded), ElementsAre("b", "a"));
  EXPECT_EQ(loaded.at("a").item(), 7);
  EXPECT_EQ(loaded.at("b").item(), 9);
}

TEST_F(TensorFile, HoldsMetadataOnlyAsSafetensors) {
  const StateDict state = {{"w", ones({1})}};
  io::Metadata notes = {{"classes", "[\"é\"]\n"}, {"", ""}};
  save(state, path, {.metadata = notes});
  notes["format"] = "pt";
  EXPECT_EQ(io::load_metadata(path), notes);
  expect_same(load_tensor(path), ones({1}));
  expect_error([&] { save(state, path, {.metadata = {{"a", "\xff"}}}); }, R"(the metadata "a" is not UTF-8)");

  for (const char* name : {"a.pt", "a.npz", "a.npy"}) {
    expect_error([&] { save(state, dir / name, {.metadata = notes}); }, "cannot hold metadata");
    save(state, dir / name);
    EXPECT_THAT(io::load_metadata(dir / name), IsEmpty());
  }
  replace_file(path, safetensors(R"({"__metadata__":{"a":{"b":"c"},"d":1,"e":["f"],"g":"h"}})"));
  EXPECT_THAT(io::load_metadata(path), ElementsAre(testing::Pair("g", "h")));
}

TEST_F(TensorFile, RefusesANameThatPromisesAnotherFormat) {
  for (const char* name :
       {"model.onnx", "model.ONNX", "out.png", "out.Jpg", ".png", "a.h5", "a.csv", "a.pt.gz"}) {
    expect_error([&] { save({{"w", ones({1})}}, dir / name); }, "promises a format that Wick does not write");
    expect_error([&] { save(ones({3, 2, 2}), dir / name); }, "end it in .safetensors, .pt");
  }
  EXPECT_THAT(names_in(dir.path()), IsEmpty());
  for (const char* name : {"model", "model.best", "lr0.01", "onnx", "cat.png.safetensors"}) {
    save(ones({1}), dir / name);
    EXPECT_THAT(read_file(dir / name), HasSubstr("data_offsets"));
  }
}

TEST_F(TensorFile, AKillLeavesNoPartBehind) {
  const pid_t child = fork();
  if (child == 0) {
    io::AtomicFile file("test", path);
    file.write("half", 4);
    std::raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  const bool has_nameless_files =
      io::Descriptor(open(dir.path().c_str(), O_WRONLY | O_TMPFILE, 0600)).is_open();
  EXPECT_EQ(names_in(dir.path()).size(), has_nameless_files ? 0 : 1);
}

TEST_F(TensorFile, SaysWhatAWrongFileIs) {
  expect_refused("", "it is empty");
  expect_refused("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
                 "Git LFS pointer");
  expect_refused("\n<!DOCTYPE html><html>Not found</html>", "HTML page");
  expect_refused("PK\x03\x04 and the rest of an archive", "the archive is cut short or damaged");
  expect_refused("\x89HDF\r\n", "HDF5");
  expect_refused("some text of another kind", "not a safetensors, PyTorch or NumPy file");
  expect_error([&] { load(dir / "absent"); }, "absent: No such file");
  expect_error([] { load("timm/resnet18.a1_in1k"); }, "write hf:timm/resnet18.a1_in1k");
  expect_error([] { load("absent/model.pt"); }, "model.pt: No such file or directory");
  expect_error([&] { load(dir.path()); }, "it is a folder");
}

TEST_F(TensorFile, RefusesBadHeaders) {
  expect_refused(bytes_of<uint64_t>({100'000'001}) + "{}", "the limit is 100000000");
  expect_refused(bytes_of<uint64_t>({1000}) + "{}", "cut short");
  expect_refused(safetensors(R"({"t":)"), "not valid JSON");
  expect_refused(safetensors(R"({"t":3})"), R"(has no "dtype")");
  expect_refused(safetensors(R"({"t":[]})"), R"(has no "dtype")");
  expect_refused(safetensors(R"({"t":{"dtype":"F32"}})"), R"(has no list "shape")");
  expect_refused(safetensors(R"({"t":{"shape":)" + std::string(100'000, '[')), "too long");
  expect_refused(one_tensor("F8_E4M3", "[1]", "x"), "F8_E4M3");
  expect_refused(one_tensor("U8", "[-1]", "x"), R"(has -1 in "shape")");
  expect_refused(one_tensor("U8", "[1.0]", "x"), R"(has 1.0 in "shape")");
  expect_refused(one_tensor("U8", "[1,1,1,1,1,1,1,1,1]", "x"), "the limit is 8");
  expect_refused(one_tensor("F32", "[4294967296,4294967296]", ""), "past the limit");
  expect_refused(one_tensor("F32", "[0,4294967296,4294967296]", ""), "past the limit");
  expect_refused(one_tensor("F32", "[2]", "1234"), "takes 8 bytes");
  expect_refused(one_tensor("BOOL", "[2]", "\x01\x02"), "holds the byte 2");
}

TEST_F(TensorFile, RefusesTensorsThatDoNotCoverTheDataExactly) {
  const auto two = [](const std::string& name, const std::string& offsets, const std::string& data) {
    return safetensors("{" + entry("a", "U8", "[2]", "[0,2]") + "," + entry(name, "U8", "[2]", offsets) + "}",
                       data);
  };
  EXPECT_EQ(load_bytes(two("b", "[2,4]", "1234")).size(), 2);
  expect_refused(two("a", "[2,4]", "1234"), R"(names "a" twice)");
  expect_refused(two("b", "[1,3]", "123"), "overlaps");
  expect_refused(two("b", "[3,5]", "12345"), "hole of 1 bytes");
  expect_refused(two("b", "[4,2]", "1234"), "offsets [4, 2]");
  expect_refused(two("b", "[2]", "1234"), "offsets [2]");
  expect_refused(two("b", "[2,4]", "123"), "cut short");
  expect_refused(two("b", "[2,4]", "12345"), "1 stray bytes");
  expect_refused(safetensors("{" + entry("huge", "U8", "[1099511627776]", "[0,1099511627776]") + "}"),
                 "cut short");
}

TEST_F(TensorFile, RefusesEveryCutAndSurvivesChangedBytes) {
  save({{"a", ones({2, 3})}, {"b", ones({5}, {.dtype = DType::boolean})}}, path);
  const std::string whole = read_file(path);
  offer_seed("safetensors", whole);
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(load_bytes(whole.substr(0, length)), Error);

  std::mt19937 random(0);
  const std::string alphabet = R"({}[]",:-.e0129 )";
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string changed = whole;
    changed[random() % changed.size()] = alphabet[random() % alphabet.size()];
    try {
      EXPECT_EQ(load_bytes(changed).size(), 2);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr(path.string()));
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(TensorFile, AFailedSaveLeavesTheOldFileAlone) {
  save({{"old", ones({2})}}, path);
  const std::string before = read_file(path);
  expect_error([&] { save({{"t", Tensor()}}, path); }, "undefined");
  expect_error([&] { save({{"__metadata__", ones({1})}}, path); }, "reserves");
  expect_error([&] { save({{"\xff", ones({1})}}, path); }, "not UTF-8");
  expect_error(
      [&] {
        const FullDisk full(1000);
        save({{"new", ones({1000})}}, path);
      },
      "cannot write " + path.string());
  EXPECT_EQ(read_file(path), before);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("weights.safetensors"));
}

TEST_F(TensorFile, ReplacesOnlyFilesAndKeepsTheirPermissions) {
  expect_error([&] { save(StateDict(), dir / "absent" / "file"); }, "No such file");
  EXPECT_THAT(names_in(dir.path()), IsEmpty());

  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  expect_error([&] { save(StateDict(), dir / "pipe"); }, "not a regular file");
  expect_error([&] { load(dir / "pipe"); }, "not a file");

  const auto owner_only = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  save(StateDict(), path);
  std::filesystem::permissions(path, owner_only);
  save(StateDict(), path);
  EXPECT_EQ(std::filesystem::status(path).permissions(), owner_only);
}

}  // namespace
}  // namespace wick::test
