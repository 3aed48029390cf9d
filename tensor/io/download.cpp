#include "wick/tensor/io/download.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <thread>

#include "wick/tensor/io/atomic_file.h"
#include "wick/tensor/io/file_lock.h"
#include "wick/tensor/io/http.h"
#include "wick/tensor/io/input_file.h"
#include "wick/tensor/io/progress.h"
#include "wick/tensor/io/text.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;

constexpr int most_tries = 3;

/// A running checksum of the same kind as `wanted`.
class Checksum {
 public:
  Checksum(const std::string& op, const std::string& wanted) : kind_(wanted.substr(0, wanted.find(':'))) {
    if (kind_ != "md5" && kind_ != "sha256")
      fail(op, "the checksum is '{}', but must start with md5: or sha256:", wanted);
    if (!context_ ||
        EVP_DigestInit_ex(context_.get(), kind_ == "md5" ? EVP_md5() : EVP_sha256(), nullptr) != 1)
      fail(op, "this machine's OpenSSL does not allow {}; fetch the file by hand", kind_);
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    std::string text = kind_ + ":";
    for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
    return text;
  }

 private:
  std::string kind_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

bool is_whole(const std::string& op, const Download& request) {
  Checksum checksum(op, request.checksum);
  std::error_code absent;
  if (!fs::exists(request.path, absent)) return false;
  const InputFile file(op, request.path);
  std::string piece;
  for (int64_t offset = 0; offset < file.size(); offset += std::ssize(piece)) {
    piece.resize(std::min<int64_t>(file.size() - offset, 1 << 20));
    file.read(offset, piece.data(), std::ssize(piece));
    checksum.add(piece);
  }
  return checksum.finish() == request.checksum;
}

/// One try at one mirror. If the reply is ok, the file is in its place.
HttpReply fetch(const std::string& op, const Download& request, const std::string& url,
                const std::string& name) {
  AtomicFile file(op, request.path);
  Checksum checksum(op, request.checksum);
  Progress progress(name);
  int64_t bytes = 0;
  bool is_html = false;
  HttpReply reply = http_get({.url = url, .token = request.token, .patience = request.patience},
                             [&](std::string_view piece, int64_t total) {
                               if (bytes == 0) is_html = trimmed(piece).starts_with('<');
                               file.write(piece.data(), std::ssize(piece));
                               checksum.add(piece);
                               progress.update(bytes += std::ssize(piece), total);
                             });
  if (reply.outcome != HttpOutcome::ok) return reply;
  if (const std::string found = checksum.finish(); found != request.checksum) {
    return {.outcome = HttpOutcome::interrupted,
            .problem = is_html ? "it sent an HTML page in place of the file"
                               : fmt::format("its {} bytes have the checksum {}, but must have {}", bytes,
                                             found, request.checksum)};
  }
  file.commit();
  return reply;
}

}  // namespace

void download(const std::string& op, const Download& request) {
  // Before the lock too, which a folder that is read-only would refuse.
  if (is_whole(op, request)) return;
  const FileLock lock(op, request.lock.empty() ? fs::path(request.path) += ".lock" : request.lock);
  if (is_whole(op, request)) return;
  make_folders(op, request.path.parent_path());

  const std::string name = request.name.empty() ? request.path.filename().string() : request.name;
  std::vector<HttpReply> replies(request.urls.size(), {.outcome = HttpOutcome::interrupted});
  const auto is_worth_a_try = [](const HttpReply& reply) {
    return reply.outcome == HttpOutcome::interrupted;
  };
  for (int tries = 0; tries < most_tries && std::ranges::any_of(replies, is_worth_a_try); ++tries) {
    std::this_thread::sleep_for(request.pause * tries);
    for (size_t i = 0; i < replies.size(); ++i) {
      if (!is_worth_a_try(replies[i])) continue;
      replies[i] = fetch(op, request, request.urls[i], name);
      if (replies[i].outcome == HttpOutcome::ok) return;
    }
  }

  std::string problems;
  for (size_t i = 0; i < replies.size(); ++i)
    problems += fmt::format("\n  {}: {}", without_password(request.urls[i]), replies[i].problem);
  fail(op, "cannot download {}; try again, or fetch it by other means and save it as {}{}", name,
       request.path.string(), problems);
}

std::string without_password(std::string url) {
  const size_t slashes = url.find("//");
  const size_t host = slashes == std::string::npos ? 0 : slashes + 2;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

}  // namespace wick::io
