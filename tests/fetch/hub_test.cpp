#include <gmock/gmock.h>

#include <array>
#include <optional>

#include "tests/fetch/checksum.h"
#include "tests/fetch/web_server.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/nn/models/pretrained_config.h"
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

const std::string index_text = R"({"weight_map": {"v": "v.safetensors", "w": "w.safetensors"}})";
/// From `git hash-object`.
const std::string index_hash = "f4a2ef4ca566f8cd24553def72bbffd69cf46689";

WebAnswer not_found(const std::string& code) { return {.status = 404, .headers = {{"X-Error-Code", code}}}; }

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

  /// Git keeps a small file itself, and the hub serves it after a redirect of its own.
  void publish_index(const std::string& revision, const std::string& commit) {
    pages["/api/resolve-cache/index"] = {.body = index_text, .headers = {{"ETag", '"' + index_hash + '"'}}};
    pages["/owner/net/resolve/" + revision + "/model.safetensors.index.json"] = {
        .status = 307,
        .headers = {{"Location", "/api/resolve-cache/index"},
                    {"X-Repo-Commit", commit},
                    {"X-Linked-ETag", '"' + index_hash + '"'}}};
  }

  void publish_shard(const std::string& revision, const std::string& commit, const std::string& name,
                     int value) {
    publish("/owner/net/resolve/" + revision + "/" + name + ".safetensors", commit,
            bytes_of({{name, full({}, value)}}));
  }

  std::string token_sent() const {
    load("hf:owner/net");
    return hub.requests().back().authorization;
  }

  std::map<std::string, WebAnswer> pages;
  WebAnswer absent = {.status = 404};
  std::function<std::optional<WebAnswer>(const WebRequest&)> interfere = [](const WebRequest&) {
    return std::nullopt;
  };
  WebServer::Handler serve = [this](const WebRequest& asked) {
    if (std::optional<WebAnswer> answer = interfere(asked)) return *answer;
    return pages.contains(asked.target) ? pages[asked.target] : absent;
  };
  WebServer store{serve};
  WebServer hub{serve};
  TempDir dir;
  fs::path repo = dir / "hub/models--owner--net";
  std::array<Variable, 12> variables = {Variable("HF_ENDPOINT", hub.url("/")),
                                        Variable("HF_HOME", dir.path()),
                                        Variable("HF_HUB_CACHE"),
                                        Variable("HUGGINGFACE_HUB_CACHE"),
                                        Variable("HF_HUB_OFFLINE"),
                                        Variable("HF_TOKEN"),
                                        Variable("HUGGING_FACE_HUB_TOKEN"),
                                        Variable("HF_TOKEN_PATH"),
                                        Variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"),
                                        Variable("TRANSFORMERS_OFFLINE"),
                                        Variable("HF_HUB_ETAG_TIMEOUT"),
                                        Variable("HF_HUB_DOWNLOAD_TIMEOUT")};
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

TEST_F(Hub, TakesTheTokenOfALoginUnlessAVariableSaysOtherwise) {
  publish(main_weights, first_commit, weights(1));
  write_file(dir / "token", "hf_stored\r\n");
  EXPECT_EQ(token_sent(), "Bearer hf_stored");
  EXPECT_THAT(store.requests(), ElementsAre(Field(&WebRequest::authorization, "")));

  const Variable moved("HF_TOKEN_PATH", dir / "other");
  EXPECT_EQ(token_sent(), "");
  write_file(dir / "other", "no token\r\nX-Other: header");
  EXPECT_EQ(token_sent(), "");
  write_file(dir / "other", "hf_moved");
  EXPECT_EQ(token_sent(), "Bearer hf_moved");
  const Variable older("HUGGING_FACE_HUB_TOKEN", "hf_older");
  EXPECT_EQ(token_sent(), "Bearer hf_older");
  const Variable given("HF_TOKEN", "hf_given");
  EXPECT_EQ(token_sent(), "Bearer hf_given");
  const Variable disabled("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(token_sent(), "");
}

TEST_F(Hub, GetsAPublicFileInSpiteOfAnExpiredToken) {
  publish(main_weights, first_commit, weights(1));
  write_file(dir / "token", "hf_expired");
  interfere = [](const WebRequest& asked) {
    const bool is_refused = !asked.authorization.empty() || asked.target.starts_with("/owner/private");
    return is_refused ? std::optional(WebAnswer{.status = 401}) : std::nullopt;
  };
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  expect_error([] { load("hf:owner/private"); }, "did not accept the token");
}

TEST_F(Hub, TakesTheCacheAfterA404UnlessTheFileOrTheRevisionIsGone) {
  publish(main_weights, first_commit, weights(1));
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  pages.clear();
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  absent = not_found("RepoNotFound");
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  expect_error([] { load("hf:owner/other"); }, "run `hf auth login` if it is private");
  absent = not_found("RevisionNotFound");
  expect_error([] { load("hf:owner/net"); }, "has no revision main");
  absent = not_found("EntryNotFound");
  expect_error([] { load("hf:owner/net"); }, "has neither model.safetensors nor");
}

TEST_F(Hub, WaitsAsToldAndGoesOnFromTheBytesHeld) {
  using Clock = std::chrono::steady_clock;
  publish(main_weights, first_commit, weights(1));
  std::optional<Clock::time_point> free_at;
  interfere = [&, file = weights(1)](const WebRequest& asked) -> std::optional<WebAnswer> {
    if (!free_at) free_at = Clock::now() + std::chrono::seconds(2);
    if (Clock::now() < *free_at) return WebAnswer{.status = 429, .headers = {{"Retry-After", "2"}}};
    if (asked.target == main_weights) return std::nullopt;
    WebAnswer answer = part_of(file, asked);
    answer.cut_at = file.size() - 8;
    return answer;
  };
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  // It was refused once, asked once more, and fetched twice.
  EXPECT_THAT(hub.requests(), SizeIs(4));
}

TEST_F(Hub, IsAsPatientAsThePythonPackagesVariablesSay) {
  publish(main_weights, first_commit, weights(1));
  bool has_stalled = false;
  interfere = [&](const WebRequest& asked) -> std::optional<WebAnswer> {
    if (asked.method == "HEAD" || std::exchange(has_stalled, true)) return std::nullopt;
    return WebAnswer{.body = "never sent", .cut_at = 0, .stalls = true};
  };
  const std::array timeout = {Variable("HF_HUB_DOWNLOAD_TIMEOUT", "1"),
                              Variable("HF_HUB_ETAG_TIMEOUT", "1500000000")};
  EXPECT_EQ(value_of("hf:owner/net"), 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("it stalled for 1 s; trying again"));
  testing::internal::CaptureStderr();
  const Variable wrong("HF_HUB_ETAG_TIMEOUT", "1m");
  expect_error([] { load("hf:owner/net"); }, R"(HF_HUB_ETAG_TIMEOUT is "1m", but must be a whole number)");
}

TEST_F(Hub, ReadsWeightsInShardsAndCachesThemOnlyWhole) {
  absent = not_found("EntryNotFound");
  publish_index("main", first_commit);
  publish_shard("main", first_commit, "v", 1);
  expect_error([] { load("hf:owner/net"); }, "w.safetensors failed: the server answered with status 404");
  EXPECT_FALSE(fs::exists(repo / "refs/main"));

  publish_shard("main", first_commit, "w", 2);
  EXPECT_EQ(value_of("hf:owner/net"), 2);
  EXPECT_THAT(store.requests(), SizeIs(2));
  EXPECT_EQ(read_file(repo / "blobs" / index_hash), index_text);
  hub.stop();
  EXPECT_EQ(load("hf:owner/net").at("v").item(), 1);
  fs::remove(repo / "snapshots" / first_commit / "w.safetensors");
  expect_error([] { load("hf:owner/net"); }, "is not in the cache");
}

TEST_F(Hub, TakesAllShardsFromOneCommitThoughTheBranchMoves) {
  publish_index("main", first_commit);
  publish_shard("main", first_commit, "v", 1);
  publish_shard("main", second_commit, "w", 20);
  publish_shard(first_commit, first_commit, "w", 2);
  EXPECT_EQ(value_of("hf:owner/net"), 2);
}

TEST_F(Hub, TakesARepositoryWhoseCommitsAreSha256) {
  const std::string commit(64, '3');
  publish(main_weights, commit, weights(3));
  EXPECT_EQ(value_of("hf:owner/net"), 3);
  hub.stop();
  EXPECT_EQ(value_of("hf:owner/net@" + commit), 3);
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
    expect_error([] { load("hf:owner/net"); }, "the answer names no commit and checksum");
  }
  EXPECT_THAT(names_in(dir.path()), IsEmpty());
}

TEST_F(Hub, FetchesTheConfigsOfTheWeightsCommitOnce) {
  const auto side = [] {
    return nn::models::pretrained_config("resnet18", "hf:owner/net").preprocessing.crop_size;
  };
  const auto config = [](const char* size) {
    return std::string(R"({"architecture": "resnet18", "pretrained_cfg": {"input_size": )") + size + "}}";
  };
  absent = not_found("EntryNotFound");
  publish(main_weights, first_commit, weights(1));
  pages["/owner/net/resolve/main/config.json"] = {.status = 400};
  expect_error(side, "config.json failed");
  publish("/owner/net/resolve/main/config.json", second_commit, config("96"));
  publish("/owner/net/resolve/" + first_commit + "/config.json", first_commit, config("64"));
  EXPECT_EQ(side(), 64);
  EXPECT_TRUE(fs::exists(repo / ".no_exist" / first_commit / "preprocessor_config.json"));

  const size_t asked = hub.requests().size();
  EXPECT_EQ(side(), 64);
  EXPECT_THAT(hub.requests(), SizeIs(asked + 1));
  hub.stop();
  EXPECT_EQ(side(), 64);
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
