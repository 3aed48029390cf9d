#include "wick/fetch/hub_settings.h"

#include <algorithm>

#include "wick/base/input_file.h"
#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/base/user_folders.h"
#include "wick/fetch/http.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;

bool is_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// The first of `variables` that is set, or else `name` in the package's home folder. It is empty if there is
/// no home.
fs::path place_of(std::initializer_list<const char*> variables, const char* name) {
  for (const char* variable : variables) {
    if (fs::path path = path_in(variable); !path.empty()) return path;
  }
  const fs::path home = path_in("HF_HOME");
  return home.empty() ? in_user_cache(fs::path("huggingface") / name) : home / name;
}

/// What `hf auth login` left. A file that is absent, another user's or no token must not stop a public
/// download.
std::string stored_token(const std::string& op) try {
  constexpr int64_t longest = 1 << 14;
  const std::string text = InputFile(op, place_of({"HF_TOKEN_PATH"}, "token")).head(longest);
  const std::string_view token = trimmed(text, " \t\r\n\xEF\xBB\xBF");
  return std::string(may_be_token(token) ? token : "");
} catch (const Error&) {
  return "";
}

std::string token(const std::string& op) {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (std::string given(trimmed(environment(variable))); !given.empty()) return given;
  }
  return stored_token(op);
}

std::optional<std::chrono::seconds> seconds_in(const std::string& op, const char* variable) {
  constexpr int64_t longest = 3600;
  const std::string text(trimmed(environment(variable)));
  if (text.empty()) return std::nullopt;
  const int64_t seconds = parse_number(text).value_or(-1);
  if (seconds < 0) fail(op, "{} is {}, but must be a whole number of seconds", variable, quote(text));
  if (seconds == 0) return std::nullopt;
  return std::chrono::seconds(std::min(seconds, longest));
}

}  // namespace

HubSettings read_hub_settings(const std::string& op) {
  const std::string endpoint(trimmed(environment("HF_ENDPOINT"), "/ "));
  const fs::path cache = place_of({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub");
  if (cache.empty()) fail(op, "there is no folder for the cache, as HOME is not set; set HF_HOME");
  const char* offline = environment("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  return {.endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .cache = cache,
          .token = token(op),
          .offline_by = is_on(offline) ? offline : "",
          .head_timeout = seconds_in(op, "HF_HUB_ETAG_TIMEOUT"),
          .download_timeout = seconds_in(op, "HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace wick::io
