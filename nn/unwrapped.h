// The keys of a state, as they were before PyTorch wrapped the model.
#pragma once

#include <string>

namespace wick::nn {

/// `key` without the path segments that PyTorch's DistributedDataParallel and torch.compile put in.
inline std::string unwrapped(const std::string& key) {
  std::string result;
  size_t start = 0;
  for (size_t dot = 0; (dot = key.find('.', start)) != std::string::npos; start = dot + 1) {
    const std::string segment = key.substr(start, dot + 1 - start);
    if (segment != "module." && segment != "_orig_mod.") result += segment;
  }
  return result + key.substr(start);
}

}  // namespace wick::nn
