#include "wick/fetch/hub.h"

#include <algorithm>
#include <optional>

#include "wick/base/atomic_file.h"
#include "wick/base/file_lock.h"
#include "wick/base/text.h"
#include "wick/fetch/download.h"
#include "wick/fetch/http.h"
#include "wick/fetch/hub_settings.h"
#include "wick/fetch/retries.h"
#include "wick/fetch/shard_index.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr size_t sha1_digits = 40;
constexpr size_t sha256_digits = 64;
constexpr size_t longest_part = 96;
/// With the weights at hand, a silent hub is not worth a long wait.
constexpr std::chrono::seconds timeout_if_cached = 10s;

bool is_index(std::string_view file) { return file.ends_with(".index.json"); }

/// What comes from the server is put in a path only if it passes this or the next.
bool is_hash(std::string_view text) {
  return (text.size() == sha1_digits || text.size() == sha256_digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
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

bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

/// What the hub says of one file.
struct Answer {
  std::string file;
  std::string url;
  /// This is empty if the hub described the file.
  std::string problem;
  int status = 0;
  /// A code such as "EntryNotFound". A mirror or a proxy may give none.
  std::string error_code;
  std::string commit;
  /// The hash of its content, which is its name among the blobs.
  std::string tag;

  /// A large file's tag is a plain SHA-256, and that of one that git itself keeps is git's own hash.
  std::string checksum() const {
    if (tag.size() == sha1_digits) return "git-sha1:" + tag;
    return (commit.size() == sha256_digits && file.ends_with(".json") ? "git-sha256:" : "sha256:") + tag;
  }
};

/// One revision of one repository, on the hub and in the cache.
class Repository {
 public:
  Repository(std::string op, std::string name)
      : op_(std::move(op)), name_(std::move(name)), settings_(read_hub_settings(op_)) {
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
    folder_ = settings_.cache / folder_name;
    locks_ = settings_.cache / ".locks" / folder_name;
  }

  fs::path weights() {
    const std::optional<fs::path> cached = find_cached();
    const bool is_offline = !settings_.offline_by.empty();
    // A commit never changes, so there is nothing to ask.
    if (cached && (is_offline || is_hash(revision_))) return *cached;
    if (is_offline) refuse(settings_.offline_by + " is set");

    for (const char* file : weight_files) {
      const Answer answer = ask_about(file, revision_, cached.has_value());
      contact_ = answer.problem.empty() ? Contact::answered : Contact::failed;
      if (answer.problem.empty()) return fetch_weights(answer);
      // Only these two prove that the cache is out of date. Any other 404 may mean a lost token or a wrong
      // mirror.
      if (answer.error_code == "EntryNotFound") continue;
      if (answer.error_code == "RevisionNotFound")
        fail(op_, "{}: the repository has no revision {}; check what follows the @", name_, revision_);
      const bool may_have_others = answer.status == 404 && answer.error_code.empty();
      if (cached && (!may_have_others || cached->filename() == file)) return *cached;
      if (!may_have_others) refuse(answer);
    }
    fail(op_, "{}: {} has neither {} nor {} for it, whole or in shards; check the name and the revision",
         name_, without_password(settings_.endpoint), weight_files[0], weight_files[1]);
  }

  /// Fetches `file` from the commit of `weights`, which weights() gave, if that commit has it.
  void fetch_beside(const fs::path& weights, const char* file) {
    const std::string commit = weights.parent_path().filename();
    const fs::path known_absent = folder_ / ".no_exist" / commit / file;
    if (!settings_.offline_by.empty() || contact_ == Contact::failed || is_there(snapshot(commit) / file) ||
        is_there(known_absent))
      return;
    const bool may_do_without = contact_ == Contact::none;
    Answer answer = ask_about(file, revision_, may_do_without);
    if (is_hash(answer.commit) && answer.commit != commit) answer = ask_about(file, commit, may_do_without);
    if (answer.problem.empty()) {
      fetch(answer);
    } else if (answer.error_code == "EntryNotFound") {
      note(known_absent, "");
    } else if (answer.status != 404 && answer.status != 403) {
      // Those two are what mirrors answer for a file that they lack.
      if (!may_do_without) refuse(answer);
      contact_ = Contact::failed;
    }
  }

 private:
  /// How the last question about the weights ended.
  enum class Contact : uint8_t { none, answered, failed };

  HttpReply head(const std::string& url, bool is_cached) {
    Retries retries(id_, settings_.head_timeout.value_or(is_cached ? timeout_if_cached : default_timeout));
    while (true) {
      retries.wait();
      HttpReply reply = http_head({.url = url, .token = settings_.token, .timeout = retries.timeout()});
      if (reply.status == 401 && !settings_.token.empty()) {
        // A token that has expired is refused even where none is needed.
        settings_.token.clear();
        was_token_refused_ = true;
        continue;
      }
      if (reply.outcome == HttpOutcome::ok || is_cached) return reply;
      retries.record(reply);
      reply.problem = retries.problem();
      if (retries.is_exhausted()) return reply;
    }
  }

  Answer ask_about(const std::string& file, const std::string& revision, bool is_cached = false) {
    const std::string url =
        fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_, with_slashes_as(revision, "%2F"), file);
    HttpReply reply = head(url, is_cached);
    // The hub redirects to where a file is kept, and gives that file's tag as the linked one.
    const std::string& tag =
        reply.headers[reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    Answer answer{.file = file,
                  .url = url,
                  .problem = reply.problem,
                  .status = reply.status,
                  .error_code = reply.headers["x-error-code"],
                  .commit = reply.headers["x-repo-commit"],
                  .tag = std::string(trimmed(tag, "W/\""))};
    if (answer.problem.empty() && !(is_hash(answer.commit) && is_hash(answer.tag)))
      answer.problem = "the answer names no commit and checksum, as a hub's would";
    return answer;
  }

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  /// The commit that the revision last stood for, or nothing.
  std::string cached_commit() const {
    if (is_hash(revision_)) return revision_;
    const fs::path ref = folder_ / "refs" / revision_;
    std::error_code absent;
    if (!fs::is_regular_file(ref, absent)) return "";
    const std::string commit(trimmed(InputFile(op_, ref).head(2 * sha256_digits)));
    return is_hash(commit) ? commit : "";
  }

  /// The shards that `weights` lists, if it is an index, and that are not beside it.
  std::vector<std::string> missing_shards(const fs::path& weights) const {
    std::vector<std::string> missing;
    if (!is_index(weights.native())) return missing;
    const InputFile index(op_, weights);
    for (const auto& [shard, tensors] : read_shard_index(index)) {
      if (!has_plain_parts(shard))
        index.refuse("the name of its shard {} is not made of letters, digits, '-', '_' and '.'",
                     quote(shard));
      if (!is_there(weights.parent_path() / shard)) missing.push_back(shard);
    }
    return missing;
  }

  std::optional<fs::path> find_cached() const {
    const std::string commit = cached_commit();
    for (const char* file : weight_files) {
      fs::path link = snapshot(commit) / file;
      if (!commit.empty() && is_there(link) && missing_shards(link).empty()) return link;
    }
    return std::nullopt;
  }

  fs::path fetch_weights(const Answer& weights) {
    fs::path link = fetch(weights);
    for (const std::string& shard : missing_shards(link)) {
      // A mirror may serve only branches, but the branch may move meanwhile, and shards of two commits must
      // not mix.
      Answer answer = ask_about(shard, revision_);
      if (answer.commit != weights.commit && (answer.problem.empty() || answer.status == 404))
        answer = ask_about(shard, weights.commit);
      if (!answer.problem.empty()) refuse(answer);
      fetch(answer);
    }
    // This comes last, so that a failed download leaves the older weights in reach.
    if (cached_commit() != weights.commit && !is_hash(revision_))
      note(folder_ / "refs" / revision_, weights.commit);
    return link;
  }

  fs::path fetch(const Answer& answer) const {
    const fs::path blob = folder_ / "blobs" / answer.tag;
    fs::path link = snapshot(answer.commit) / answer.file;
    if (is_there(link)) return link;
    download(op_,
             {.urls = {answer.url},
              .path = blob,
              .checksum = answer.checksum(),
              .name = answer.file == weight_files[0] || answer.file == weight_files[1] ? id_ : answer.file,
              .lock = locks_ / (answer.tag + ".lock"),
              .token = settings_.token,
              .timeout = settings_.download_timeout.value_or(default_timeout)});
    make_folders(op_, link.parent_path());
    // Either fails if another process was first. On a file system without links, the blob itself moves.
    std::error_code error;
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (!is_there(link)) fs::rename(blob, link, error);
    if (!is_there(link)) fail(op_, "cannot write {}: {}", link.string(), error.message());
    return link;
  }

  void note(const fs::path& path, const std::string& text) const try {
    make_folders(op_, path.parent_path());
    AtomicFile file(op_, path);
    file.write(text.data(), std::ssize(text));
    file.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A cache that is read-only still serves what it has.
  }

  [[noreturn]] void refuse(const Answer& answer) const {
    const bool is_denied =
        answer.status == 401 || answer.status == 403 || answer.error_code == "RepoNotFound";
    refuse(fmt::format(
        "{} failed: {}{}{}", without_password(answer.url), answer.problem,
        is_denied && was_token_refused_ ? ", and did not accept the token" : "",
        is_denied ? "; check the name, and set HF_TOKEN or run `hf auth login` if it is private or gated"
                  : ""));
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    fail(op_, "{} is not in the cache at {}, and {}", name_, folder_.string(), reason);
  }

  std::string op_;
  std::string name_;
  HubSettings settings_;
  bool was_token_refused_ = false;
  Contact contact_ = Contact::none;
  std::string id_;
  std::string revision_;
  fs::path folder_;
  fs::path locks_;
};

}  // namespace

fs::path fetch_from_hub(const std::string& op, const std::string& name) {
  return Repository(op, name).weights();
}

fs::path fetch_with_configs(const std::string& op, const std::string& name) {
  Repository repository(op, name);
  fs::path weights = repository.weights();
  for (const char* file : {config_file, preprocessor_file}) repository.fetch_beside(weights, file);
  return weights;
}

}  // namespace wick::io
