// PyTorch's and NumPy's files. cross_check.py has those libraries open the ones that we write.
#include "tests/fuzz/seed.h"
#include "tests/tensor/io/recorded.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/sequential.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/contents.h"

namespace wick::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string npy(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

struct Formats : ReaderTest {
  StateDict load_bytes(const std::string& content, const LoadFileOptions& options = {}) const {
    replace_file(path, content);
    return load(path, options);
  }

  StateDict load_case(const std::string& name, const LoadFileOptions& options = {}) const {
    return load_bytes(recorded_file(name), options);
  }

  void expect_refused(const std::string& content, const std::string& cause) const {
    expect_error([&] { load_bytes(content); }, cause);
    expect_error([&] { load(path); }, path.string());
  }
};

TEST_F(Formats, ReadsEveryFormByItsContent) {
  for (const std::string& name : cases_under("weight_files/good")) {
    SCOPED_TRACE(name);
    offer_seed(name.find("/np") == std::string::npos ? "torch_file" : "npy", recorded_file(name));
    expect_same_tensors(load_case(name), recorded_tensors(name));
  }
}

TEST_F(Formats, ListsEveryFormAsItIsStored) {
  for (const std::string& name : cases_under("weight_files/good")) {
    SCOPED_TRACE(name);
    replace_file(path, recorded_file(name));
    const StateDict expected = recorded_tensors(name);
    const std::vector<TensorInfo> listing = list_tensors(path);
    EXPECT_EQ(std::ssize(listing), expected.size());
    for (const TensorInfo& info : listing) {
      EXPECT_EQ(info.shape, expected.at(info.name).shape());
      // Such tensors are named for their types.
      if (name.ends_with("_types")) {
        EXPECT_EQ("torch." + info.stored_type, info.name);
      }
      if (info.name == "big_endian") {
        EXPECT_EQ(info.stored_type, "float16");
      }
    }
  }
  replace_file(path, npy("{'descr': '<U1', 'fortran_order': False, 'shape': (1,)}", "a\0\0\0"s));
  EXPECT_EQ(list_tensors(path).at(0).stored_type, "<U1");
}

TEST_F(Formats, KeepsPyTorchsOrderStridesAndSharing) {
  EXPECT_THAT(keys(load_case("weight_files/good/zip")),
              ElementsAre("0.weight", "0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var",
                          "1.num_batches_tracked"));
  const StateDict views = load_case("weight_files/good/zip_views");
  EXPECT_EQ(views.at("sliced").data<float>(), views.at("base").data<float>() + 5);
  EXPECT_EQ(views.at("expanded").strides(), Shape({0, 1}));
  EXPECT_TRUE(views.at("channels_last").is_contiguous(MemoryFormat::channels_last));
  EXPECT_TRUE(load_case("weight_files/good/npz").at("fortran").is_contiguous());
}

TEST_F(Formats, AModuleLoadsAWrappedCheckpoint) {
  nn::Sequential model(nn::Conv2d(2, 3, 2), nn::BatchNorm2d(3));
  model.load_state_dict(load_case("weight_files/good/wrapped"));
  expect_same_tensors(model.state_dict(), recorded_tensors("weight_files/good/zip"));
}

TEST_F(Formats, AKeyChoosesAnotherPart) {
  const std::string checkpoint = "weight_files/good/zip_checkpoint";
  expect_same_tensors(load_case(checkpoint, {.key = "optimizer.state"}),
                      {{"1.momentum_buffer", tensor({1.0, 2.0, 3.0})}});
  EXPECT_THAT(keys(load(path, {.key = "model.0"})), ElementsAre("weight", "bias"));
  EXPECT_EQ(load_tensor(path, {.key = "loss"}).item(), 0.25);
  expect_error([&] { load(path, {.key = "mode"}); },
               R"(no tensor under the key "mode"; try "loss", "unloadable", "optimizer", "model")");
  expect_error([&] { load(path, {.key = "model.2"}); }, R"("model.0", "model.1")");
  expect_error([&] { load_tensor(path); }, R"(holds 7 tensors, from "0.weight" on, not one)");
  EXPECT_THAT(keys(load_case("weight_files/good/first_in_tuple", {.key = "."})),
              ElementsAre("0.w", "1.momentum"));
  EXPECT_THAT(keys(load_case("weight_files/bad/object_array", {.key = "b"})), ElementsAre("tensor"));

  save({{"trunk.w", ones({1})}, {"trunk2.w", ones({1})}}, path);
  EXPECT_THAT(keys(load(path, {.key = "trunk"})), ElementsAre("w"));
  save(StateDict(), path);
  expect_error([&] { load_tensor(path); }, "holds no tensor");
}

TEST_F(Formats, RefusesByName) {
  expect_refused(recorded_file("weight_files/bad/whole_model"), R"(needs "torch.nn.modules.linear.Linear")");
  expect_refused(recorded_file("weight_files/bad/whole_model_stream"), "torch.nn.modules.activation.ReLU");
  expect_refused(recorded_file("weight_files/bad/sparse"), "_rebuild_sparse_tensor");
  expect_refused(recorded_file("weight_files/bad/torchscript"), "TorchScript");
  expect_refused(recorded_file("weight_files/bad/complex"),
                 R"("w" has the type "torch.ComplexFloatStorage")");
  expect_refused(recorded_file("weight_files/bad/negated"), "lazily negated");
  expect_refused(recorded_file("weight_files/bad/same_name"), R"(names "a.b" twice)");
  expect_refused(recorded_file("weight_files/bad/other_zip"), "a zip archive, but not");
  expect_refused(recorded_file("weight_files/bad/other_tar"), "a tar archive, but not");
  expect_refused(recorded_file("weight_files/bad/gzip"), "compressed with gzip");
  expect_refused(recorded_file("weight_files/bad/object_array"), R"("a" has the NumPy type "|O")");
  expect_refused(recorded_file("weight_files/bad/records"), "an array of records");
}

TEST_F(Formats, RefusesMoreThanTheFileHoldsOrTheLimitsAllow) {
  expect_refused(recorded_file("weight_files/bad/expanded"), "past the limit of 8 GiB");
  expect_refused(recorded_file("weight_files/bad/nine_dimensions"), "9 dimensions, but the limit is 8");
  expect_refused(recorded_file("weight_files/bad/short_storage"), "leaves its storage of 3 elements");
  expect_refused(recorded_file("weight_files/bad/no_storage"), R"(lacks the storage "0" of tensor "w")");
  const std::string start = "{'descr': '<f4', 'fortran_order': False, 'shape': ";
  expect_refused(npy(start + "(1099511627776,)}"), "needs 4398046511104 more bytes");
  expect_refused(npy(start + "(4294967296, 4294967296)}"), "past the limit of 2^56");
  expect_refused("\x93NUMPY\x02\0\xff\xff\xff\xff"s, "the limit is 10000");
}

TEST_F(Formats, ReadsOnlyWellFormedNpyHeaders) {
  const std::string python2 = R"({"shape":(1L, 2L),"descr":"|u1","fortran_order":False})";
  expect_same(load_bytes(npy(python2, "ab")).at("tensor"), tensor({97, 98}).reshape({1, 2}));
  expect_refused(npy(python2, "abc"), "1 stray bytes");
  expect_refused(npy("{'descr': '<f4', 'shape': ()}", "1234"), "not NumPy's");
  expect_refused(npy("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}", "1234"), "not NumPy's");
  expect_refused("\x93NUMPY\x04\0"s, "version 4.0");
}

TEST_F(Formats, RefusesEveryCut) {
  for (const char* form : {"zip_protocol_5", "stream_protocol_1", "npz_deflated", "npy_version_1"}) {
    const std::string whole = recorded_file("weight_files/good/"s + form);
    for (size_t length = 0; length < whole.size(); length += 3)
      EXPECT_THROW(load_bytes(whole.substr(0, length)), Error) << form << " cut to " << length;
  }
}

TEST_F(Formats, SurvivesDamage) {
  for (const std::string& name : cases_under("weight_files/good")) {
    expect_survives_damage(recorded_file(name), 80, [&] {
      for (const auto& [key, tensor] : load(path)) tensor.to_vector<double>();
    });
  }
}

TEST_F(Formats, SavesByExtension) {
  const StateDict one = {{"w", ones({1})}};
  const auto saved = [&](const char* name) {
    save(one, dir / name);
    return read_file(dir / name);
  };
  EXPECT_THAT(saved("a.pt"), testing::HasSubstr("archive/data.pkl"));
  for (const char* name : {"a.PTH", "a.pth.tar", "a.ckpt", "a.bin"}) EXPECT_EQ(saved(name), saved("a.pt"));
  EXPECT_THAT(saved("a.npz"), testing::HasSubstr("w.npy"));
  EXPECT_THAT(saved("a.npy"), testing::StartsWith("\x93NUMPY"));
  EXPECT_EQ(saved("a.weights"), saved("a.safetensors"));
}

TEST_F(Formats, RandomTensorsComeBackUnchanged) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 12; ++trial) {
    StateDict state;
    for (int i = 0; i < trial; ++i) {
      Shape shape;
      for (auto rank = random() % 5; rank > 0; --rank) shape.push_back(static_cast<int64_t>(random() % 6));
      const Tensor values = pattern(shape, i).to(static_cast<DType>(random() % 6));
      state.set("é/" + std::to_string(random()), shape.size() > 1 ? values.transpose(0, 1) : values);
    }
    StateDict widened;
    for (const auto& [name, tensor] : state)
      widened.set(name, tensor.dtype() == DType::bfloat16 ? tensor.to(DType::float32) : tensor);

    save(state, dir / "a.pt");
    save(state, dir / "a.npz");
    expect_same_tensors(load(dir / "a.pt"), state);
    expect_same_tensors(load(dir / "a.npz"), widened);
    EXPECT_EQ(keys(load(dir / "a.pt")), keys(state));
    EXPECT_EQ(keys(load(dir / "a.npz")), keys(state));
  }
}

TEST_F(Formats, ALoneTensorComesBackFromEachFormat) {
  const Tensor values = arange(6.0).reshape({2, 3}).transpose(0, 1);
  for (const char* name : {"a.pt", "a.npy", "a.npz", "a.safetensors"}) {
    save(values, dir / name);
    expect_same(load_tensor(dir / name), values);
  }
  expect_error([&] { save(Tensor(), path); }, "undefined");
}

TEST_F(Formats, AFailedSaveLeavesTheOldFileAlone) {
  for (const char* name : {"a.npy", "a.npz", "a.pt"}) {
    save(ones({2}), dir / name);
    for (const char* bad : {"\xff", "\xc0\x80", "\xed\xa0\x80", "\xe2\x82"})
      expect_error([&] { save({{bad, ones({1})}}, dir / name); }, "not UTF-8");
    const FullDisk full(1000);
    expect_error([&] { save(ones({1000}), dir / name); }, "cannot write");
    expect_same(load_tensor(dir / name), ones({2}));
  }
  expect_error([&] { save({{"a", ones({1})}, {"b", ones({1})}}, dir / "a.npy"); },
               "one tensor, not 2; use .npz");
  expect_error([&] { save({{"a\\b", ones({1})}}, dir / "a.npz"); }, "cannot have the name");
  EXPECT_THAT(names_in(dir.path()), ElementsAre("a.npy", "a.npz", "a.pt"));
}

}  // namespace
}  // namespace wick::test
