// What a build without libcurl has in place of http.cpp. Files that are already on the disk still serve.
#include "wick/fetch/http.h"

namespace wick::io {

HttpReply http_head(const HttpRequest& /*request*/) {
  return {.outcome = HttpOutcome::refused,
          .problem = "Wick was built without libcurl; install libcurl4-openssl-dev and build it again"};
}

HttpReply http_get(const HttpRequest& request, const HttpReceiver& /*receive*/) { return http_head(request); }

}  // namespace wick::io
