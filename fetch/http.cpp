#include "wick/fetch/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <memory>
#include <optional>

#include "wick/base/text.h"

namespace wick::io {
namespace {

constexpr int most_redirects = 10;
constexpr std::chrono::seconds connect_timeout{10};

bool is_success(long status) { return status >= 200 && status < 300; }
bool is_redirect(long status) { return status >= 300 && status < 400; }

/// The whole number that follows `mark` in a header's value.
std::optional<int64_t> number_after(std::string_view mark, std::string_view value) {
  const size_t place = value.find(mark);
  if (place == std::string_view::npos) return std::nullopt;
  value.remove_prefix(place + mark.size());
  int64_t number = 0;
  if (std::from_chars(value.data(), value.data() + value.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

/// All that comes before the path. Two spellings of one server count as two, which is the safe side.
std::string origin_of(const std::string& url) {
  return lower_case(url.substr(0, url.find('/', url.find("//") + 2)));
}

/// libcurl reads the proxy variables by itself, but leaves these to its callers.
void trust_as_the_environment_says(CURL* curl) {
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const std::string file = environment(name); !file.empty()) {
      curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
      break;
    }
  }
  if (const std::string folder = environment("SSL_CERT_DIR"); !folder.empty())
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

/// A request and its redirects, over one handle so that a connection serves again.
class Exchange {
 public:
  /// Without a receiver, it asks for the headers alone.
  Exchange(HttpRequest request, const HttpReceiver* receive)
      : request_(std::move(request)), receive_(receive) {}

  HttpReply run() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started == CURLE_OK) curl_.reset(curl_easy_init());
    if (!curl_) return end(HttpOutcome::refused, "libcurl could not start");
    if (!may_be_token(request_.token))
      return end(HttpOutcome::refused, "the token holds a space or a character that no token has");
    configure();

    // Redirects are followed here, so that the rules for schemes and tokens hold with any libcurl.
    std::string url = request_.url;
    for (int redirects = 0; redirects <= most_redirects; ++redirects) {
      const std::string origin = origin_of(url);
      if (!origin.starts_with("http://") && !origin.starts_with("https://")) {
        return end(HttpOutcome::refused, redirects == 0 ? "it starts with neither http:// nor https://"
                                                        : "it redirects to what is neither http nor https");
      }
      const CURLcode code = perform(url);
      if (is_misplaced_)
        return end(HttpOutcome::wrong_file, "it sent another part of the file than was asked for");
      // An error's status says more than a fault in the page that came with it.
      if (code != CURLE_OK && reply_.status < 400) return failed(code);
      const char* next = info<char*>(CURLINFO_REDIRECT_URL);
      if (next == nullptr || !is_redirect(reply_.status)) return answered();
      url = next;
      if (origin_of(url) == origin) continue;
      if (receive_ == nullptr) return reply_;
      request_.token.clear();
    }
    return end(HttpOutcome::refused, fmt::format("it redirects more than {} times", most_redirects));
  }

 private:
  template <class T>
  T info(CURLINFO which) const {
    T value{};
    curl_easy_getinfo(curl_.get(), which, &value);
    return value;
  }

  void configure() {
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_NOBODY, receive_ == nullptr ? 1L : 0L);
    if (request_.from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request_.from).c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "wick");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail_.data());
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{std::min(connect_timeout, request_.timeout).count()});
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{request_.timeout.count()});
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Exchange::deliver<&Exchange::take_header>);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::deliver<&Exchange::take_body>);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    trust_as_the_environment_says(curl);
  }

  CURLcode perform(const std::string& url) {
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
    if (!request_.token.empty())
      headers.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + request_.token).c_str()));
    curl_easy_setopt(curl_.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, headers.get());
    const CURLcode code = curl_easy_perform(curl_.get());
    curl_easy_setopt(curl_.get(), CURLOPT_HTTPHEADER, nullptr);
    if (thrown_) std::rethrow_exception(thrown_);
    reply_.status = static_cast<int>(info<long>(CURLINFO_RESPONSE_CODE));
    return code;
  }

  /// An exception must not pass through libcurl's C.
  template <void (Exchange::*take)(std::string_view)>
  static size_t deliver(char* data, size_t /*one*/, size_t bytes, void* self) {
    auto* exchange = static_cast<Exchange*>(self);
    try {
      (exchange->*take)({data, bytes});
      return exchange->is_misplaced_ ? 0 : bytes;
    } catch (...) {
      exchange->thrown_ = std::current_exception();
      return 0;
    }
  }

  void take_header(std::string_view line) {
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      reply_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }

  void take_body(std::string_view piece) {
    const auto status = info<long>(CURLINFO_RESPONSE_CODE);
    if (!is_success(status)) return;
    const bool is_part = status == 206;
    const int64_t start = is_part ? request_.from : 0;
    is_misplaced_ = is_part && number_after("bytes ", reply_.headers["content-range"]) != start;
    if (is_misplaced_) return;
    const auto length = info<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
    (*receive_)(piece, start + received_,
                is_part ? number_after("/", reply_.headers["content-range"]).value_or(-1) : length);
    received_ += std::ssize(piece);
  }

  std::chrono::seconds told_wait() {
    // The hub says it as `RateLimit: "resolvers";r=0;t=55`, where r is the requests left and t is rounded
    // down.
    std::string limit = reply_.headers["ratelimit"];
    std::erase(limit, ' ');
    const std::optional<int64_t> reset = number_after(";t=", limit);
    if (reply_.status == 429 && number_after(";r=", limit) == 0 && reset)
      return std::chrono::seconds(std::min<int64_t>(*reset, INT32_MAX) + 1);
    return std::chrono::seconds(info<curl_off_t>(CURLINFO_RETRY_AFTER));
  }

  HttpReply end(HttpOutcome outcome, std::string problem) {
    reply_.outcome = outcome;
    reply_.problem = std::move(problem);
    return reply_;
  }

  HttpReply answered() {
    const int status = reply_.status;
    if (is_success(status)) return reply_;
    if (status == 416)
      return end(HttpOutcome::wrong_file, "its file is shorter than the part that came before");
    reply_.retry_after = told_wait();
    const bool may_pass = status >= 500 || status == 408 || status == 429;
    return end(may_pass ? HttpOutcome::interrupted : HttpOutcome::refused,
               fmt::format("the server answered with status {}", status));
  }

  HttpReply failed(CURLcode code) {
    const std::string detail = detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code);
    switch (code) {
      case CURLE_OPERATION_TIMEDOUT:
        if (info<long>(CURLINFO_REQUEST_SIZE) > 0)
          return end(HttpOutcome::stalled, fmt::format("it stalled for {} s", request_.timeout.count()));
        [[fallthrough]];
      case CURLE_COULDNT_RESOLVE_PROXY:
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_CONNECT:
        return end(HttpOutcome::unreachable,
                   detail + "; is this machine offline, or does it need https_proxy?");
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE:
        return end(HttpOutcome::refused, detail + "; SSL_CERT_FILE can name the certificates to trust");
      case CURLE_URL_MALFORMAT: return end(HttpOutcome::refused, detail);
      case CURLE_PARTIAL_FILE: return end(HttpOutcome::interrupted, "it was cut short: " + detail);
      default: return end(HttpOutcome::interrupted, detail);
    }
  }

  HttpRequest request_;
  const HttpReceiver* receive_;
  HttpReply reply_;
  int64_t received_ = 0;
  bool is_misplaced_ = false;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{nullptr, curl_easy_cleanup};
};

}  // namespace

HttpReply http_get(const HttpRequest& request, const HttpReceiver& receive) {
  return Exchange(request, &receive).run();
}

HttpReply http_head(const HttpRequest& request) { return Exchange(request, nullptr).run(); }

}  // namespace wick::io
