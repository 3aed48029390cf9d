// Fetching a file over HTTP, so that it is either whole or absent.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "wick/fetch/http.h"

namespace wick::io {

struct Download {
  /// Mirrors, tried in turn.
  std::vector<std::string> urls{};
  std::filesystem::path path{};
  /// A text such as "md5:HEX", in a kind that checksum_of() knows.
  std::string checksum{};
  /// What the progress and the errors call it, if not the file's name.
  std::string name{};
  /// The lock file, if it is not to be beside `path`.
  std::filesystem::path lock{};
  /// A bearer token, for the servers in `urls` and not for those that they redirect to.
  std::string token{};
  /// How long a server may stay silent at first.
  std::chrono::seconds timeout = default_timeout;
  /// The wait before the second try. It doubles with each try that brings nothing.
  std::chrono::milliseconds pause{1000};
};

/// A transfer that is cut goes on from the bytes held. Does nothing if `path` has the checksum already. Of
/// several processes that ask for one path, one fetches it and the others wait. `op` opens the errors.
void download(const std::string& op, const Download& request);

/// The text beside the bar. `total` is negative if it is not known, and `received` of the `held` bytes came
/// in these `seconds`.
std::string describe_progress(int64_t held, int64_t total, int64_t received, double seconds);
/// `url` as a message may show it.
std::string without_password(std::string url);

}  // namespace wick::io
