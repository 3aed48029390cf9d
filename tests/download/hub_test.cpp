#include <gmock/gmock.h>

#include <array>

#include "tests/download/checksum.h"
#include "tests/download/web_server.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/models/resnet.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/file.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::SizeIs;

const std::string first_commit(40, '1');
const std::string second_commit(40, '2');
const std::string main_weights = "/owner/net/resolve/main/model.safetensors";

std::string bytes_of(const StateDict& state, const char* name = "model.safetensors") {
  const TempDir dir;
  save(state, dir / name);
  return read_file(dir / name);
}

std::string weights(int value) { return bytes_of({{"w", full({}, value)}}); }
int64_t value_of(const std::string& name) { return load(name).at("w").item<int64_t>(); }

/// As the real one, the hub describes a file and redirects to a store on another server.
struct Hub : testing::Test {
  Hub() { testing::internal::CaptureStderr(); }
  ~Hub() override { testing::internal::GetCapturedStderr(); }

  void publish(const std::string& target, const std::string& commit, const std::string& bytes) {
    const std::string sha256 = hex_digest("sha256", bytes);
    pages["/" + sha256] = {.body = bytes};
    pages[target] = {.status = 302,
                     .headers = {{"Location", store.url("/" + sha256)},
                                 {"X-Repo-Commit", commit},
                                 {"X-Linked-ETag", '"' + sha256 + '"'},
                                 {"ETag", "W/\"of-the-redirect\""}}};
  }

  std::map<std::string, WebAnswer> pages;
  WebServer::Handler serve = [this](const WebRequest& asked) {
    return pages.contains(asked.target) ? pages[asked.target] : WebAnswer{.status = 404};
  };
  WebServer store{serve};
  WebServer hub{serve};
  TempDir dir;
  fs::path repo = dir / "hub/models--owner--net";
  std::array<Variable, 6> variables = {
      Variable("HF_ENDPOINT", hub.url("/")), Variable("HF_HOME", dir.path()), Variable("HF_HUB_CACHE"),
      Variable("HUGGINGFACE_HUB_CACHE"),     Variable("HF_HUB_OFFLINE"),      Variable("HF_TOKEN")};
};

TEST_F(Hub, FillsTheCacheAsThePythonPackageDoesAndFetchesOnce) {
  publish(main_weights, first_commit, weights(1));
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  EXPECT_EQ(value_of("hf:owner/net@main"), 1);
  EXPECT_THAT(store.requests(), SizeIs(1));

  const std::string sha256 = hex_digest("sha256", weights(1));
  EXPECT_THAT(names_in(repo / "blobs"), ElementsAre(sha256));
  EXPECT_EQ(read_file(repo / "refs/main"), first_commit);
  EXPECT_EQ(fs::read_symlink(repo / "snapshots" / first_commit / "model.safetensors"),
            "../../blobs/" + sha256);
}

TEST_F(Hub, FallsBackOnPyTorchsFile) {
  publish("/owner/net/resolve/main/pytorch_model.bin", first_commit, bytes_of({{"w", full({}, 2)}}, "a.pt"));
  EXPECT_EQ(value_of("hf:owner/net"), 2);
  EXPECT_THAT(names_in(repo / "snapshots" / first_commit), ElementsAre("pytorch_model.bin"));
  hub.stop();
  EXPECT_EQ(value_of("hf:owner/net"), 2);
}

TEST_F(Hub, TakesAMirrorThatServesTheFileItselfAndARenamedRepository) {
  pages["/owner/old/resolve/main/model.safetensors"] = redirect_to(main_weights);
  pages[main_weights] = {.body = weights(3),
                         .headers = {{"x-repo-commit", first_commit},
                                     {"etag", "W/\"" + hex_digest("sha256", weights(3)) + '"'}}};
  EXPECT_EQ(value_of("hf:owner/old"), 3);
}

TEST_F(Hub, FollowsABranchAndKeepsRevisionsApart) {
  publish(main_weights, first_commit, weights(1));
  publish("/owner/net/resolve/refs%2Fpr%2F7/model.safetensors", std::string(40, '7'), weights(7));
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  publish(main_weights, second_commit, weights(2));
  EXPECT_EQ(value_of("hf:owner/net"), 2);
  EXPECT_EQ(value_of("hf:owner/net@refs/pr/7"), 7);
  EXPECT_EQ(read_file(repo / "refs/refs/pr/7"), std::string(40, '7'));

  const size_t asked = hub.requests().size();
  EXPECT_EQ(value_of("hf:owner/net@" + first_commit), 1);
  EXPECT_THAT(hub.requests(), SizeIs(asked));
}

TEST_F(Hub, WorksFromTheCacheWhenTheHubFailsOrIsOutOfReach) {
  publish(main_weights, first_commit, weights(1));
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  for (const WebAnswer& answer : {WebAnswer{.status = 503}, WebAnswer{.body = "<html>Log in</html>"}}) {
    pages[main_weights] = answer;
    EXPECT_EQ(value_of("hf:owner/net"), 1);
  }
  hub.stop();
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  expect_error([] { load("hf:owner/other"); }, "is this machine offline");
}

TEST_F(Hub, AsksNothingInOfflineMode) {
  write_file(repo / "refs/main", first_commit);
  write_file(repo / "snapshots" / first_commit / "model.safetensors", weights(4));
  for (const char* yes : {"1", "TRUE"}) {
    const Variable offline("HF_HUB_OFFLINE", yes);
    EXPECT_EQ(value_of("hf:owner/net"), 4);
    expect_error([] { load("hf:owner/net@v2"); },
                 "is not in the cache at " + repo.string() + ", and HF_HUB_OFFLINE is set");
  }
  EXPECT_THAT(hub.requests(), IsEmpty());
}

TEST_F(Hub, RefusesAFileThatIsNotTheOneDescribedAndKeepsTheOlder) {
  publish(main_weights, first_commit, weights(1));
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  publish(main_weights, second_commit, weights(2));
  const std::string sha256 = hex_digest("sha256", weights(2));
  pages["/" + sha256].body = weights(3);
  expect_error([] { load("hf:owner/net"); }, "but must have sha256:" + sha256);
  EXPECT_THAT(names_in(repo / "blobs"), SizeIs(1));
  EXPECT_EQ(read_file(repo / "refs/main"), first_commit);
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  publish(main_weights, first_commit, weights(1));
  const Variable token("HF_TOKEN", "hf_test\n");
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  EXPECT_THAT(hub.requests(), Each(Field(&WebRequest::authorization, "Bearer hf_test")));
  EXPECT_THAT(store.requests(), ElementsAre(Field(&WebRequest::authorization, "")));
}

TEST_F(Hub, FindsTheCacheByThePythonPackagesVariables) {
  publish(main_weights, first_commit, weights(1));
  const auto expect_cache = [&](const std::string& folder) {
    load("hf:owner/net");
    EXPECT_TRUE(fs::exists(dir / folder / "models--owner--net/refs/main")) << folder;
  };
  const std::array only_home = {Variable("HOME", dir.path()), Variable("HF_HOME"),
                                Variable("XDG_CACHE_HOME")};
  expect_cache(".cache/huggingface/hub");
  const Variable xdg("XDG_CACHE_HOME", dir / "xdg");
  expect_cache("xdg/huggingface/hub");
  const Variable home("HF_HOME", "~/tilde");
  expect_cache("tilde/hub");
  const Variable cache("HF_HUB_CACHE", dir / "own");
  expect_cache("own");
}

TEST_F(Hub, SaysWhatIsWrongWithARepository) {
  expect_error([] { load("hf:owner/net"); }, "has neither model.safetensors nor pytorch_model.bin");
  pages[main_weights] = {.status = 401};
  expect_error([] { load("hf:owner/net"); }, "check the name, and set HF_TOKEN");
}

TEST_F(Hub, RefusesNamesThatCouldLeaveTheCacheOrChangeTheUrl) {
  for (const std::string name :
       {"", "net", "a/b/c", "../net", "owner/..", "/net", "owner/", "a--b/c", "a/b?x=1", "a/b c", "a/b%2F",
        "a/b@", "a/b@..", "a/b@../../x", "a/b@/x", "a/b@x#y"}) {
    expect_error([&] { load("hf:" + name); }, "is not of the form hf:OWNER/REPO");
  }
  EXPECT_THAT(hub.requests(), IsEmpty());

  for (const char* header : {"X-Repo-Commit", "X-Linked-ETag"}) {
    publish(main_weights, first_commit, weights(1));
    pages[main_weights].headers[header] = "../../../escaped";
    expect_error([] { load("hf:owner/net"); }, "the answer names no commit and SHA-256");
  }
  EXPECT_THAT(names_in(dir.path()), IsEmpty());
}

TEST_F(Hub, GivesAResNetItsWeights) {
  const StateDict state = nn::models::resnet18(3).state_dict();
  publish(main_weights, first_commit, bytes_of(state));
  auto model = nn::models::resnet18(3);
  EXPECT_TRUE(model.load_pretrained("hf:owner/net"));
  expect_same(model.state_dict().at("conv1.weight"), state.at("conv1.weight"));
}

}  // namespace
}  // namespace wick::test
