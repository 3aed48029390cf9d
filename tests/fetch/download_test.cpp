#include "wick/fetch/download.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <array>
#include <future>

#include "tests/fetch/web_server.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/fetch/retries.h"
#include "wick/tensor/error.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

// A million times "a", whose checksums are among NIST's and NESSIE's test vectors.
const std::string content(1'000'000, 'a');
constexpr const char* md5 = "md5:7707d6ae4e027c70eea2a935c2296f21";
constexpr const char* sha256 = "sha256:cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
const WebAnswer good = {.body = content};

/// Gives the answers in turn, and then the last for ever.
WebServer::Handler answering(const std::vector<WebAnswer>& answers) {
  return [answers, next = size_t{0}](const WebRequest&) mutable {
    return answers[std::min(next++, answers.size() - 1)];
  };
}

struct Downloads : testing::Test {
  Downloads() { testing::internal::CaptureStderr(); }
  ~Downloads() override { testing::internal::GetCapturedStderr(); }

  void download(const std::vector<std::string>& urls) {
    request.urls = urls;
    io::download("test", request);
  }

  void expect_downloaded(const std::vector<std::string>& urls) {
    download(urls);
    EXPECT_TRUE(read_file(request.path) == content);
    EXPECT_THAT(names_in(dir / "new"), ElementsAre("file"));
    std::filesystem::remove(request.path);
  }

  void expect_refused(const std::vector<std::string>& urls, const std::string& text) {
    expect_error([&] { download(urls); }, text);
    EXPECT_THAT(names_in(dir / "new"), IsEmpty());
  }

  TempDir dir;
  io::Download request{.path = dir / "new/file", .checksum = md5, .pause = 0ms};
};

TEST_F(Downloads, ChecksEitherKindOfChecksum) {
  const WebServer server(answering({good}));
  expect_downloaded({server.url("/file")});
  request.checksum = sha256;
  expect_downloaded({server.url("/file")});
  request.checksum = "crc32:0";
  expect_refused({server.url("/file")}, "must start with md5:, sha256:");
}

TEST_F(Downloads, KeepsAWholeFileAndReplacesADamagedOneOnlyByAWholeOne) {
  const WebServer server(answering({{.status = 404}, good}));
  write_file(request.path, content);
  download({server.url()});
  EXPECT_THAT(server.requests(), IsEmpty());

  write_file(request.path, "damaged");
  expect_error([&] { download({server.url()}); }, "status 404");
  EXPECT_EQ(read_file(request.path), "damaged");
  expect_downloaded({server.url()});
}

TEST_F(Downloads, TriesAgainAndThenSaysWhatWentWrong) {
  const std::vector<std::tuple<WebAnswer, size_t, std::string>> faults = {
      // The first try brings something, and the server ignores Range.
      {{.body = content, .cut_at = 1000}, 7, "it was cut short"},
      {{.body = "abc"},
       3,
       "its 3 bytes have the checksum md5:900150983cd24fb0d6963f7d28e17f72, but must have"},
      {{.body = ""}, 3, "its 0 bytes have the checksum"},
      {{.body = "\n<html>Log in to the hotel's network</html>"}, 3, "it sent an HTML page"},
      {{.status = 503, .body = content}, 6, "the server answered with status 503"},
      {{.status = 429}, 6, "the server answered with status 429"},
  };
  for (const auto& [fault, tries, message] : faults) {
    const WebServer server(answering({fault, fault, good, fault}));
    expect_downloaded({server.url()});
    expect_refused({server.url("/file")}, server.url("/file") + ": " + message);
    EXPECT_THAT(server.requests(), SizeIs(3 + tries));
  }
}

/// Sends what is asked for, but hangs up after `bytes`.
WebServer::Handler cutting_after(size_t bytes) {
  return [bytes](const WebRequest& asked) {
    WebAnswer answer = part_of(content, asked);
    answer.cut_at = bytes;
    return answer;
  };
}

std::vector<std::string> ranges_asked(const WebServer& server) {
  std::vector<std::string> ranges;
  for (const WebRequest& asked : server.requests()) ranges.push_back(asked.range);
  return ranges;
}

TEST_F(Downloads, GoesOnFromTheBytesHeldWhileEachTryBringsMore) {
  const WebServer store(cutting_after(125'000));
  const WebServer front(answering({redirect_to(store.url())}));
  expect_downloaded({front.url()});
  EXPECT_THAT(ranges_asked(store),
              ElementsAre("", "bytes=125000-", "bytes=250000-", "bytes=375000-", "bytes=500000-",
                          "bytes=625000-", "bytes=750000-", "bytes=875000-"));
  const WebServer dripping(cutting_after(1));
  expect_refused({dripping.url()}, "it was cut short");
  EXPECT_THAT(dripping.requests(), SizeIs(100));
}

TEST_F(Downloads, StartsAgainIfTheRestDoesNotFitTheBytesHeld) {
  const WebAnswer cut = {.body = content, .cut_at = 1000};
  const WebAnswer misplaced = {
      .status = 206, .body = content.substr(1000), .headers = {{"Content-Range", "bytes 7-999006/1000000"}}};
  const WebAnswer of_another_file = part_of(std::string(content.size(), 'b'), {"GET", "", "", "bytes=1000-"});
  for (const WebAnswer& rest : {misplaced, of_another_file, WebAnswer{.status = 416}}) {
    const WebServer server(answering({cut, rest, good}));
    expect_downloaded({server.url()});
    EXPECT_THAT(ranges_asked(server), ElementsAre("", "bytes=1000-", ""));
  }
}

TEST_F(Downloads, GivesAServerThatStallsLongerEachTimeAndThenGivesUp) {
  const WebAnswer silent = {.body = content, .cut_at = 0, .stalls = true};
  const WebServer server(answering({{.status = 503}, {.status = 503}, silent}));
  request.timeout = 1s;
  expect_refused({server.url()}, "it stalled for 2 s");
}

TEST_F(Downloads, RefusesAtOnceAWaitPastTheLimit) {
  const auto told = [](int status, const std::string& header, const std::string& value) {
    return WebAnswer{.status = status, .headers = {{header, value}}};
  };
  for (const auto& [answer, seconds] : {std::pair(told(429, "Retry-After", "601"), "601 s"),
                                        {told(503, "Retry-After", "Fri, 31 Dec 2037 23:59:59 GMT"), ""},
                                        {told(429, "RateLimit", "\"resolvers\";r=0;t=700"), "701 s"}}) {
    const WebServer server(answering({answer}));
    expect_refused({server.url()}, std::string("asks for a wait of ") + seconds);
    EXPECT_THAT(server.requests(), SizeIs(1));
  }
  // With requests left, the limit is not the reason.
  const WebServer server(answering({told(429, "RateLimit", "\"resolvers\";r=5;t=700"), good}));
  expect_downloaded({server.url()});
}

TEST_F(Downloads, AsksAnotherMirrorWhileOneWantsToBeLeftAlone) {
  const WebServer busy(answering({{.status = 429, .headers = {{"Retry-After", "500"}}}}));
  const WebServer shaky(answering({{.status = 500}, good}));
  expect_downloaded({busy.url(), shaky.url()});
  EXPECT_THAT(busy.requests(), SizeIs(1));
}

TEST(Retries, WaitAsToldForTenMinutesInAll) {
  io::Retries retries("file", 30s);
  const io::HttpReply busy = {.outcome = io::HttpOutcome::interrupted, .retry_after = 60s};
  for (int i = 0; i < 10; ++i) {
    const auto before = io::Retries::Clock::now();
    retries.record(busy);
    ASSERT_FALSE(retries.is_exhausted());
    EXPECT_GE(retries.next_try(), before + 60s);
  }
  retries.record(busy);
  EXPECT_TRUE(retries.is_exhausted());
}

TEST(Retries, OutlastALinkThatDropsInMidFile) {
  io::Retries retries("file", 30s);
  retries.record({.outcome = io::HttpOutcome::interrupted}, /*has_advanced=*/true);
  retries.record({.outcome = io::HttpOutcome::unreachable});
  EXPECT_FALSE(retries.is_exhausted());
}

TEST_F(Downloads, PrintsNoControlCharacterOfAName) {
  const WebServer server(answering({{.status = 503}, good}));
  request.name = "\x1b[2J\xff";
  expect_downloaded({server.url()});
  const std::string shown = testing::internal::GetCapturedStderr();
  testing::internal::CaptureStderr();
  EXPECT_THAT(lines_of(shown), testing::Each(testing::StartsWith("downloading \\x1b[2J\uFFFD: ")));
  EXPECT_THAT(shown, testing::HasSubstr("status 503; trying again in 0 s"));
}

TEST_F(Downloads, GoesOnToTheNextMirrorAndAsksOnlyOnceWhereThatIsNoUse) {
  WebServer down(answering({good}));
  const WebServer lacking(answering({{.status = 404}}));
  const WebServer shaky(answering({{.status = 500}, good}));
  down.stop();
  expect_downloaded({down.url(), lacking.url(), shaky.url()});
  EXPECT_THAT(lacking.requests(), SizeIs(1));
}

TEST_F(Downloads, SaysAtOnceThatItIsOfflineAndHowToDoWithout) {
  WebServer server(answering({good}));
  server.stop();
  request.pause = 1h;
  expect_refused({server.url()}, "is this machine offline");
  expect_refused({server.url()}, "save it as " + request.path.string());
  expect_refused({server.url("/a@b").insert(7, "user:secret@")}, server.url("/a@b") + ": ");
}

TEST_F(Downloads, FollowsRedirectsButKeepsTheTokenFromOtherServers) {
  const WebServer other(
      [](const WebRequest& asked) { return asked.target == "/c" ? redirect_to("/d") : good; });
  const WebServer first([url = other.url("/c")](const WebRequest& asked) {
    return redirect_to(asked.target == "/a" ? "/b" : url);
  });
  request.token = "secret";
  expect_downloaded({first.url("/a")});
  const auto tokens = [](const char* token) {
    const auto one = testing::Field(&WebRequest::authorization, token);
    return ElementsAre(one, one);
  };
  EXPECT_THAT(first.requests(), tokens("Bearer secret"));
  EXPECT_THAT(other.requests(), tokens(""));

  request.token = "secret\r\nX-Other: header";
  expect_refused({first.url("/a")}, "the token holds a space");
}

TEST_F(Downloads, SpeaksOnlyHttpAndHttps) {
  write_file(dir / "local", content);
  const std::string local = "file://" + (dir / "local").string();
  const WebServer server(answering({redirect_to(local), redirect_to("/again")}));
  expect_refused({local}, "it starts with neither http:// nor https://");
  expect_refused({server.url().substr(7)}, "it starts with neither");
  expect_refused({server.url()}, "it redirects to what is neither http nor https");
  expect_refused({server.url()}, "it redirects more than 10 times");
}

TEST_F(Downloads, TrustsTheCertificatesThatTheEnvironmentNames) {
  const WebServer server(answering({good}), dir / "own.pem");
  const std::array names = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"};
  const std::array unset = {Variable(names[0]), Variable(names[1]), Variable(names[2])};
  expect_refused({server.url()}, "SSL_CERT_FILE can name the certificates to trust");
  for (const char* name : names) {
    const Variable trusted(name, dir / "own.pem");
    expect_downloaded({server.url()});
  }
}

TEST_F(Downloads, GoesThroughTheProxyThatTheEnvironmentNames) {
  const WebServer origin(answering({{.status = 403}}));
  const WebServer proxy(answering({good}));
  const std::array variables = {Variable("no_proxy"), Variable("NO_PROXY"),
                                Variable("http_proxy", proxy.url())};
  expect_downloaded({origin.url("/file")});
  EXPECT_EQ(proxy.requests().at(0).target, origin.url("/file"));
}

TEST_F(Downloads, ReportsAFullDiskAndAFolderThatCannotBeMade) {
  const WebServer server(answering({good}));
  {
    const FullDisk full(100'000);
    expect_refused({server.url()}, "cannot write " + request.path.string());
  }
  EXPECT_THAT(server.requests(), SizeIs(1));
  write_file(dir / "plain", "");
  request.path = dir / "plain/file";
  expect_error([&] { download({server.url()}); }, "cannot make the folder " + (dir / "plain").string());
}

TEST_F(Downloads, OneOfSeveralProcessesDownloads) {
  std::promise<void> all_started;
  const WebServer server([started = all_started.get_future().share()](const WebRequest&) {
    started.wait();
    // Time for the others to ask too, if nothing held them back.
    std::this_thread::sleep_for(200ms);
    return good;
  });
  std::array<pid_t, 4> children{};
  for (pid_t& child : children) {
    if ((child = fork()) != 0) continue;
    try {
      download({server.url()});
      _exit(read_file(request.path) == content ? 0 : 1);
    } catch (const Error&) {
      _exit(2);
    }
  }
  all_started.set_value();
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_THAT(server.requests(), SizeIs(1));
  EXPECT_THAT(names_in(dir / "new"), ElementsAre("file"));
}

TEST(DownloadProgress, CountsOnlyNewBytesTowardsTheSpeed) {
  EXPECT_EQ(io::describe_progress(22'000'000, 50'000'000, 6'000'000, 3), "44% of 50.0 MB, 2.0 MB/s");
  EXPECT_EQ(io::describe_progress(22'000'000, -1, 22'000'000, 11), "22.0 MB, 2.0 MB/s");
}

}  // namespace
}  // namespace wick::test
