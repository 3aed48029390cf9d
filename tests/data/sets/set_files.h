// Small files in the forms that the standard sets come in.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "wick/data/sets/metadata.h"

namespace wick::test {

/// Contents by path.
using Files = std::map<std::string, std::string>;

void write_files(const std::filesystem::path& folder, const Files& files);
Files under(const std::string& folder, const Files& files);
std::string gzip(const std::string& content);
std::string tar(const Files& files);
std::string zip(const Files& files);

enum class Edition : uint8_t { binary, python };

/// What the image with this label holds at this place of its planes.
inline uint8_t cifar_pixel(int label, int place) { return (label * 31 + place) % 251; }
std::string cifar_batch(Edition edition, int classes, const std::vector<int>& labels);
/// The training labels are 0 to 9 in CIFAR-10 and 90 to 99 in CIFAR-100. The test label is 7.
Files cifar_files(Edition edition, int classes);

/// While it lives, CIFAR has the sizes of cifar_files(), and standard_sets() may be changed further.
class SmallStandardSets {
 public:
  SmallStandardSets();
  ~SmallStandardSets() { data::standard_sets() = real_; }
  SmallStandardSets(const SmallStandardSets&) = delete;
  SmallStandardSets& operator=(const SmallStandardSets&) = delete;

 private:
  data::StandardSets real_ = data::standard_sets();
};

/// Calls `read` on seeded cuts and changes of `bytes`, and returns how many it refused. It may throw only
/// Error.
int count_refused_mutations(const std::string& bytes, const std::function<void(const std::string&)>& read);

}  // namespace wick::test
