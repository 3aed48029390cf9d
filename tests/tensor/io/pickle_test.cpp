#include "wick/tensor/io/pickle.h"

#include "tests/fuzz/seed.h"
#include "tests/tensor/io/recorded.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/file.h"

namespace wick::test {
namespace {

using namespace std::string_literals;

std::string repeated(const std::string& piece, int times) {
  std::string whole;
  for (int i = 0; i < times; ++i) whole += piece;
  return whole;
}

struct Pickle : ReaderTest {
  /// The arrays and lists in the dict that the file holds.
  StateDict read() const {
    const io::InputFile file("read", path);
    io::Cursor source(file);
    const io::Pickle pickle(source);
    StateDict tensors;
    for (const io::Object* key : pickle.root().items) {
      const io::Object* value = pickle.root().find(key->text);
      if (value != nullptr && !value->items.empty())
        tensors.set(key->text, pickle.to_tensor(*value, key->text));
    }
    return tensors;
  }

  StateDict read(const std::string& content) const {
    offer_seed("pickle", content);
    write_file(path, content);
    return read();
  }

  /// `body` is the instructions between the protocol and the stop.
  StateDict load_pickle(const std::string& body) const {
    write_file(path, "\x80\x02" + body + ".");
    return load(path);
  }

  void expect_refused(const std::string& body, const std::string& cause) const {
    expect_error([&] { load_pickle(body); }, cause);
  }
};

TEST_F(Pickle, ReadsEveryProtocol) {
  for (const std::string& name : cases_under("weight_files/pickles")) {
    SCOPED_TRACE(name);
    expect_same_tensors(read(recorded_file(name)), recorded_tensors(name));

    const io::InputFile file("read", path);
    io::Cursor source(file);
    const io::Pickle pickle(source);
    EXPECT_EQ(source.left(), 0);
    ASSERT_NE(pickle.root().find("\\ \n火"), nullptr);
    EXPECT_EQ(pickle.root().find("\\ \n火")->real, 0.5);
  }
}

TEST_F(Pickle, ReadsPython2) {
  const StateDict expected = {{"data", tensor({10, 255, 92}, {.dtype = DType::uint8})},
                              {"labels", tensor({6, 9})}};
  expect_same_tensors(
      read("\x80\x02}(U\x04"
           "datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\x01"
           "b\x87R(K\x01K\x03\x85"
           "cnumpy\ndtype\nU\x02u1K\0K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
           "\x89T\x03\0\0\0\n\xff\\tbU\x06labels](K\x06K\teu."s),
      expected);
  expect_same_tensors(read("ccollections\nOrderedDict\n((l(lS'data'\nacnumpy.core.multiarray\n_reconstruct\n"
                           "(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(L3L\ntcnumpy\ndtype\n(S'u1'\nI0\nI1\ntR"
                           "I00\nS'\\n\\xff\\\\'\ntbaa(lS\"labels\"\na(lI6\naI9\naaatR."),
                      expected);
}

TEST_F(Pickle, RunsNoCodeInWhateverWayItIsNamed) {
  const std::string command = "Vtouch " + (dir / "ran").string() + "\n";
  const std::pair<std::string, std::string> calls[] = {
      {"cos\nsystem\n(" + command + "tR", "os.system"},
      {"(" + command + "iposix\nsystem\n", "posix.system"},
      {"Vbuiltins\nVeval\n\x93(" + command + "t}\x92", "builtins.eval"},
      {"cbuiltins\ngetattr\n)R(" + command + "tRNb", "builtins.getattr"},
      {"ctorch\nload\n)\x81", "torch.load"}};
  for (const auto& [call, name] : calls) {
    expect_refused(call, "it needs \"" + name + "\", but Wick runs no Python code");
    EXPECT_TRUE(load_pickle("}Vargs\n" + call + "s").empty());
  }
  expect_refused("\x82\x01", "the instruction 0x82");
  EXPECT_THAT(names_in(dir.path()), testing::ElementsAre(path.filename()));
}

TEST_F(Pickle, RefusesMalformedPrograms) {
  expect_refused("", "an empty stack");
  expect_refused("N(\x85", "an empty stack");
  expect_refused("Nt", "lacks a mark");
  expect_refused("h\x05", "has not made");
  expect_refused("NNa", "not a container");
  expect_refused("}(Nu", "a key has no value");
  expect_refused("N)R", "not a function");
  expect_refused("NNb", "sets the state");
  expect_refused("I1x\n", "is not a number");
  expect_refused("\x80\x06", "the protocol 6");
  expect_refused("ctorch._utils\n_rebuild_tensor_v2\n)R", "too few parts");
  expect_refused("c_codecs\nencode\n(Va\nVrot13\ntR", "the encoding \"rot13\"");
  expect_refused("B\xff\xff\xff\x7f", "needs 2147483647 more bytes");
  expect_refused("\x8e\xff\xff\xff\xff\xff\xff\xff\xff", "cut short or damaged");
}

TEST_F(Pickle, LimitsDepthAndCycles) {
  EXPECT_TRUE(load_pickle("N" + repeated("\x85", 100)).empty());
  expect_refused("N" + repeated("\x85", 101), "past the limit of 100");
  expect_refused("N" + repeated("\x85", 200'000), "past the limit of 100");
  expect_refused("]2a", "hold themselves");
  expect_refused("}q\0Vmodel\nh\0s"s, "hold themselves");
}

TEST_F(Pickle, LimitsGrowthThroughSharedParts) {
  expect_refused("N" + repeated("2\x86", 60), "repeats its own parts");
  expect_refused(
      "c_codecs\nencode\nq\0(V"s + repeated("a", 1000) + "\nVlatin1\ntq\x01" + repeated("h\0h\x01R"s, 10),
      "repeats its own parts");
  expect_refused(repeated("(", io::max_pickle_objects + 1), "the limit of 10000000 objects");
}

/// A stream of early PyTorch with the floats 0 to 3 in its storage. `tensor` has % where it refers to that.
std::string early_stream(std::string tensor, const std::string& part = "N") {
  tensor.replace(tensor.find('%'), 1,
                 "(S'storage'\nctorch.cuda\nFloatStorage\nS'7'\nS'cuda:0'\nI4\n" + part + "tQ");
  const float values[] = {0, 1, 2, 3};
  std::string stream = "L119547037146038801333356L\n.I1001\n.}." + tensor + ".(S'7'\nl.\x04\0\0\0\0\0\0\0"s +
                       std::string(reinterpret_cast<const char*>(values), sizeof values);
  offer_seed("torch_file", stream);
  return stream;
}

TEST_F(Pickle, ReadsTensorsThatWereMadeEmptyAndThenFilled) {
  write_file(path, early_stream("ctorch.cuda\nFloatTensor\n)R(%I1\n(I2\nt(I2\nttb"));
  expect_same(load_tensor(path), tensor({1.0, 3.0}));
}

TEST_F(Pickle, KeepsEachTensorWithinItsStorage) {
  const auto load_view = [&](const std::string& view, const std::string& part = "N") {
    write_file(path, early_stream("ctorch._utils\n_rebuild_tensor\n(%" + view + "tR", part));
    return load_tensor(path);
  };
  const std::string from_second = "(S'8'\nI1\nI3\nt";
  expect_same(load_view("I1\n(I2\nt(I2\nt"), tensor({1.0, 3.0}));
  expect_same(load_view("I1\n(I2\nt(I1\nt", from_second), tensor({2.0, 3.0}));
  expect_error([&] { load_view("I1\n(I2\nt(I2\nt", from_second); }, "leaves its storage of 4 elements");
  for (const char* view : {"I2\n(I2\nt(I2\nt", "I4\n))", "I-1\n))", "I3\n(I2\nt(I-1\nt",
                           "I9223372036854775807\n))", "I0\n(I257\nt(I72057594037927936\nt"}) {
    expect_error([&] { load_view(view); }, "leaves its storage of 4 elements");
  }
  expect_error([&] { load_view("I0\n(I-2\nt(I1\nt"); }, "a negative size");
  expect_error([&] { load_view("I0\n(I2\nt)"); }, "but 0 strides");
  expect_error([&] { load_view("N))"); }, "a record that PyTorch does not write");
}

TEST_F(Pickle, SurvivesDamage) {
  for (const std::string& name : cases_under("weight_files/pickles"))
    expect_survives_damage(recorded_file(name), 300, [&] { read(); });
}

}  // namespace
}  // namespace wick::test
