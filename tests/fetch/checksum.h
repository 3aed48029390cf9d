// The checksums that a server would publish for a test's files.
#pragma once

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <string>

namespace wick::test {

/// `kind` is "md5" or "sha256".
inline std::string hex_digest(const char* kind, const std::string& bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t size = 0;
  EVP_Q_digest(nullptr, kind, nullptr, bytes.data(), bytes.size(), digest.data(), &size);
  std::string text;
  for (const unsigned char byte : std::basic_string_view(reinterpret_cast<char*>(digest.data()), size))
    text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace wick::test
