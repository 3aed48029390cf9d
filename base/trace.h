// A timeline of what the host does, for Perfetto and chrome://tracing. With WICK_TRACE=FILE, each process
// adds its spans to that file as it ends.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace wick::trace {

/// Whether spans are kept.
bool is_on();

/// Shows its own lifetime on this thread's track.
class Span {
 public:
  /// Without a `layer` it belongs to the current Scope, or else to the layer of the span around it.
  [[nodiscard]] explicit Span(std::string_view name, std::string_view layer = {});
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  /// Gives this thread's innermost span what tells its calls apart, such as their shapes.
  static void describe(std::string detail);

 private:
  /// The name is empty if there is no trace.
  std::string name_;
  std::string detail_;
  std::string layer_;
  Span* outer_ = nullptr;
  bool is_in_backward_ = false;
  double start_ = 0;
  double inner_microseconds_ = 0;
  /// What it took to begin the span, which lies outside it.
  double overhead_ = 0;
};

/// While one lives, spans also go to the end of the trace at `path`.
class Recording {
 public:
  [[nodiscard]] explicit Recording(std::string path);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

 private:
  std::string path_;
};

struct Label {
  std::string name;
  std::string detail;
  std::string layer;
  /// Whether it lay within the span "backward", where each node has the name of its op.
  bool is_in_backward;

  auto operator<=>(const Label&) const = default;
};

struct Total {
  int64_t calls = 0;
  /// The span's time, less that of the spans within it.
  double microseconds = 0;
};

using Totals = std::map<Label, Total>;

/// While there is a trace, the spans that end on this thread are added to the `totals` of its latest Tally.
class Tally {
 public:
  [[nodiscard]] explicit Tally(Totals& totals);
  ~Tally();
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;

 private:
  Totals* totals_;
};

/// Writes the spans that have ended so far.
void flush();

}  // namespace wick::trace
