// What all the standard sets do to open: find the files, download them if asked, and read them.
#pragma once

#include <functional>
#include <optional>

#include "wick/data/image_source.h"
#include "wick/data/sets/metadata.h"

namespace wick::data {

/// One split of one set, in whichever of its forms is on the disk.
class SetReader {
 public:
  virtual ~SetReader() = default;

  /// The folder or file under `root` that holds the set, or any part of it.
  virtual std::optional<std::filesystem::path> find(const std::filesystem::path& root) const = 0;
  /// What find() looks for, for an error.
  virtual std::string sought() const = 0;
  /// `place` is what find() gave, or a file that the user named.
  virtual std::shared_ptr<const ImageSource> read(const std::filesystem::path& place) const = 0;
  /// Unpacks a downloaded file into `folder`, as torchvision would. Each file appears whole or not at all.
  virtual void unpack(const std::filesystem::path& file, const std::filesystem::path& folder) const = 0;
};

std::shared_ptr<const ImageSource> open_set(const StandardSet& set, const SetReader& reader,
                                            const std::filesystem::path& path, bool download);

/// Calls `read` for each of `count` files, on several threads. It throws an ErrorGroup of the bad ones.
void read_each(int64_t count, const std::function<void(int64_t index)>& read);

}  // namespace wick::data
