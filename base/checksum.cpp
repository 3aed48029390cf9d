#include "wick/base/checksum.h"

#include <openssl/evp.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "wick/base/input_file.h"

namespace wick::io {
namespace {

const EVP_MD* algorithm_of(const std::string& kind) {
  if (kind == "md5") return EVP_md5();
  if (kind == "git-sha1") return EVP_sha1();
  return kind == "sha256" || kind == "git-sha256" ? EVP_sha256() : nullptr;
}

}  // namespace

uint32_t crc32_of(std::string_view bytes, uint32_t before) {
  // zlib would answer a null pointer with 0.
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

int64_t short_sha256_of(std::string_view bytes) {
  std::array<int64_t, 4> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 EVP_sha256(), nullptr) != 1)
    fail("checksum", "this machine's OpenSSL does not allow sha256");
  return digest[0];
}

std::optional<std::string> checksum_of(const std::string& op, const std::filesystem::path& path,
                                       const std::string& like) {
  const std::string kind = like.substr(0, like.find(':'));
  const EVP_MD* algorithm = algorithm_of(kind);
  if (algorithm == nullptr)
    fail(op, "the checksum is '{}', but must start with md5:, sha256:, git-sha1: or git-sha256:", like);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!context || EVP_DigestInit_ex(context.get(), algorithm, nullptr) != 1)
    fail(op, "this machine's OpenSSL does not allow {}; fetch the file by hand", kind);

  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) return std::nullopt;
  const InputFile file(op, path);
  if (kind.starts_with("git-")) {
    const std::string heading = fmt::format("blob {}", file.size()) + '\0';
    EVP_DigestUpdate(context.get(), heading.data(), heading.size());
  }
  std::string piece;
  for (int64_t offset = 0; offset < file.size(); offset += std::ssize(piece)) {
    piece.resize(std::min<int64_t>(file.size() - offset, 1 << 20));
    file.read(offset, piece.data(), std::ssize(piece));
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context.get(), digest.data(), &size);
  std::string text = kind + ":";
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
  return text;
}

}  // namespace wick::io
