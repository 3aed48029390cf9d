// A timeline of what the host does, for Perfetto and chrome://tracing. With WICK_TRACE=FILE, each process
// adds its spans to that file as it ends.
#pragma once

#include <string>
#include <string_view>

namespace wick::trace {

/// Shows its own lifetime on this thread's track.
class Span {
 public:
  [[nodiscard]] explicit Span(std::string_view name);
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  /// Empty if there is no trace.
  std::string name_;
  double start_ = 0;
};

/// Writes the spans that have ended so far.
void flush();

}  // namespace wick::trace
