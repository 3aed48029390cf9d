// Reads what the emulator has written to CUDA_EMULATOR_LOG.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace wick::test {

struct LoggedEvent {
  std::string kind;
  std::string name;
  std::vector<int64_t> sizes;
};

inline std::vector<LoggedEvent> read_events(const std::filesystem::path& path) {
  std::vector<LoggedEvent> events;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    LoggedEvent& event = events.emplace_back();
    std::getline(fields, event.kind, '\t');
    std::getline(fields, event.name, '\t');
    for (int64_t size = 0; fields >> size;) event.sizes.push_back(size);
  }
  return events;
}

}  // namespace wick::test
