#include "wick/tensor/io/hub.h"

#include <algorithm>
#include <array>
#include <optional>
#include <thread>

#include "wick/tensor/io/atomic_file.h"
#include "wick/tensor/io/download.h"
#include "wick/tensor/io/file_lock.h"
#include "wick/tensor/io/http.h"
#include "wick/tensor/io/input_file.h"
#include "wick/tensor/io/text.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::array<const char*, 2> weight_files = {"model.safetensors", "pytorch_model.bin"};
constexpr size_t commit_digits = 40;
constexpr size_t sha256_digits = 64;
constexpr size_t longest_part = 96;

/// What comes from the server is put in a path only if it passes this.
bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Whether each part between slashes is safe as it stands, in a path and in a URL.
bool has_plain_parts(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string part = lower_case(text.substr(0, slash));
  return !part.empty() && part.size() <= longest_part && part.front() != '.' &&
         part.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.-") == std::string::npos &&
         (slash == std::string_view::npos || has_plain_parts(text.substr(slash + 1)));
}

std::string with_slashes_as(std::string_view text, std::string_view replacement) {
  std::string result;
  for (const char& letter : text) result += letter == '/' ? replacement : std::string_view(&letter, 1);
  return result;
}

bool is_offline() {
  const std::string value = lower_case(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path cache_folder(const std::string& op) {
  const std::array<std::pair<const char*, const char*>, 5> choices = {{{"HF_HUB_CACHE", ""},
                                                                       {"HUGGINGFACE_HUB_CACHE", ""},
                                                                       {"HF_HOME", "hub"},
                                                                       {"XDG_CACHE_HOME", "huggingface/hub"},
                                                                       {"HOME", ".cache/huggingface/hub"}}};
  for (const auto& [variable, below] : choices) {
    std::string folder = environment(variable);
    if (folder == "~" || folder.starts_with("~/")) folder.replace(0, 1, environment("HOME"));
    if (!folder.empty()) return fs::path(folder) / below;
  }
  fail(op, "there is no folder for the cache, as HOME is not set; set HF_HOME");
}

/// One revision of one repository, on the hub and in the cache.
class Repository {
 public:
  Repository(std::string op, std::string name) : op_(std::move(op)), name_(std::move(name)) {
    const std::string rest = name_.substr(std::string_view("hf:").size());
    const size_t at = rest.find('@');
    id_ = rest.substr(0, at);
    revision_ = at == std::string::npos ? "main" : rest.substr(at + 1);
    // In the cache, "--" stands for the slash.
    if (name_.size() > 3 * longest_part || std::ranges::count(id_, '/') != 1 || !has_plain_parts(id_) ||
        id_.find("--") != std::string::npos || !has_plain_parts(revision_)) {
      fail(
          op_,
          "'{}' is not of the form hf:OWNER/REPO or hf:OWNER/REPO@REVISION, whose parts are letters, digits, "
          "'-', '_' and '.'; for a file of this name, put ./ before it",
          name_);
    }
    const std::string folder_name = "models--" + with_slashes_as(id_, "--");
    const fs::path cache = cache_folder(op_);
    folder_ = cache / folder_name;
    locks_ = cache / ".locks" / folder_name;
  }

  fs::path weights() const {
    const std::optional<fs::path> cached = find_cached();
    // A commit never changes, so there is nothing to ask.
    if (cached && (is_offline() || is_hash(revision_, commit_digits))) return *cached;
    if (is_offline()) refuse("HF_HUB_OFFLINE is set");

    for (const char* file : weight_files) {
      HttpReply reply = ask_about(file, /*tries=*/cached ? 1 : 3);
      if (reply.status == 404) continue;
      const std::string commit = reply.headers["x-repo-commit"];
      const std::string sha256 = sha256_in(reply);
      const bool answered = reply.outcome == HttpOutcome::ok;
      if (answered && is_hash(commit, commit_digits) && is_hash(sha256, sha256_digits))
        return fetch(file, commit, sha256);
      if (cached) return *cached;
      const bool is_denied = reply.status == 401 || reply.status == 403;
      refuse(
          fmt::format("{} failed: {}{}", without_password(url_of(file)),
                      answered ? "the answer names no commit and SHA-256, as a hub's would" : reply.problem,
                      is_denied ? "; check the name, and set HF_TOKEN if it is private or gated" : ""));
    }
    fail(op_, "{}: {} has neither {} nor {} for it; check the name and the revision", name_,
         without_password(endpoint()), weight_files[0], weight_files[1]);
  }

 private:
  static std::string endpoint() {
    const std::string chosen(trimmed(environment("HF_ENDPOINT"), "/ "));
    return chosen.empty() ? "https://huggingface.co" : chosen;
  }

  static std::string token() { return std::string(trimmed(environment("HF_TOKEN"))); }

  /// The hub redirects to where a large file is kept, and gives that file's tag as the linked one.
  static std::string sha256_in(HttpReply& reply) {
    const std::string& tag =
        reply.headers[reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    return std::string(trimmed(tag, "W/\""));
  }

  std::string url_of(const char* file) const {
    return fmt::format("{}/{}/resolve/{}/{}", endpoint(), id_, with_slashes_as(revision_, "%2F"), file);
  }

  HttpReply ask_about(const char* file, int tries) const {
    HttpReply reply = http_head({.url = url_of(file), .token = token()});
    if (reply.outcome != HttpOutcome::interrupted || tries == 1) return reply;
    std::this_thread::sleep_for(500ms);
    return ask_about(file, tries - 1);
  }

  /// The commit that the revision last stood for, or nothing.
  std::string cached_commit() const {
    if (is_hash(revision_, commit_digits)) return revision_;
    const fs::path ref = folder_ / "refs" / revision_;
    std::error_code absent;
    if (!fs::is_regular_file(ref, absent)) return "";
    const std::string commit(trimmed(InputFile(op_, ref).head(2 * commit_digits)));
    return is_hash(commit, commit_digits) ? commit : "";
  }

  std::optional<fs::path> find_cached() const {
    const std::string commit = cached_commit();
    for (const char* file : weight_files) {
      fs::path link = folder_ / "snapshots" / commit / file;
      std::error_code absent;
      if (!commit.empty() && fs::exists(link, absent)) return link;
    }
    return std::nullopt;
  }

  fs::path fetch(const char* file, const std::string& commit, const std::string& sha256) const {
    const fs::path blob = folder_ / "blobs" / sha256;
    const fs::path link = folder_ / "snapshots" / commit / file;
    std::error_code error;
    if (!fs::exists(link, error)) {
      download(op_, {.urls = {url_of(file)},
                     .path = blob,
                     .checksum = "sha256:" + sha256,
                     .name = id_,
                     .lock = locks_ / (sha256 + ".lock"),
                     .token = token()});
      make_folders(op_, link.parent_path());
      // This fails if another process was first, or on a file system without links. The blob serves then.
      fs::create_symlink(fs::path("../../blobs") / sha256, link, error);
    }
    // Last, so that a failed download leaves the older weights in reach.
    if (!is_hash(revision_, commit_digits) && cached_commit() != commit) {
      const fs::path ref = folder_ / "refs" / revision_;
      make_folders(op_, ref.parent_path());
      AtomicFile text(op_, ref);
      text.write(commit.data(), std::ssize(commit));
      text.commit();
    }
    return fs::exists(link, error) ? link : blob;
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    fail(op_, "{} is not in the cache at {}, and {}", name_, folder_.string(), reason);
  }

  std::string op_;
  std::string name_;
  std::string id_;
  std::string revision_;
  fs::path folder_;
  fs::path locks_;
};

}  // namespace

fs::path fetch_from_hub(const std::string& op, const std::string& name) {
  return Repository(op, name).weights();
}

}  // namespace wick::io
