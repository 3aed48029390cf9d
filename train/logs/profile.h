// --profile: where the time of a run's steps goes, as a table and as a trace.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "wick/base/trace.h"
#include "wick/tensor/device.h"

namespace wick::training {

class Profile {
 public:
  /// The trace goes into `folder`. One that is there is replaced, unless the run `resumes`.
  Profile(const std::filesystem::path& folder, bool resumes, Device device);

  /// Call both on the thread that trains. Only what lies between them is in the table.
  void begin_step();
  void end_step();
  std::string table() const;

 private:
  std::filesystem::path path_;
  Device device_;
  trace::Recording recording_;
  int64_t steps_ = 0;
  /// The first step plans and allocates, so it is kept apart.
  trace::Totals first_;
  trace::Totals later_;
  std::optional<trace::Tally> tally_;
  std::optional<trace::Span> step_;
};

}  // namespace wick::training
