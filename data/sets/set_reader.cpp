#include "wick/data/sets/set_reader.h"

#include "wick/base/file_lock.h"
#include "wick/base/op_error.h"
#include "wick/base/text.h"
#include "wick/data/sets/find_files.h"
#include "wick/fetch/download.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> urls_of(const StandardSet& set, const RemoteFile& file) {
  // A mirror is laid out as a root is, since MNIST's and Fashion-MNIST's files have the same names.
  const std::string chosen(io::trimmed(io::environment("WICK_DATA_MIRROR"), "/ "));
  if (!chosen.empty()) return {chosen + "/" + file.path.string()};
  std::vector<std::string> urls = set.mirrors;
  for (std::string& url : urls) url += file.path.filename().string();
  return urls;
}

/// Returns null if a download is called for: there is nothing, or only a cut or damaged download. What the
/// user has put elsewhere is never passed over in silence.
std::shared_ptr<const ImageSource> read_if_whole(const StandardSet& set, const SetReader& reader,
                                                 const fs::path& root) {
  const std::optional<fs::path> place = reader.find(root);
  if (!place) return nullptr;
  try {
    return reader.read(*place);
  } catch (const Error&) {
    if (*place != root / set.folder && *place != root / set.files.front().path) throw;
    return nullptr;
  }
}

}  // namespace

std::shared_ptr<const ImageSource> open_set(const StandardSet& set, const SetReader& reader,
                                            const fs::path& path, bool download) {
  if (path.empty()) fail(set.name, "the path is empty; the current folder is \".\"");
  if (is_file(path)) return reader.read(path);
  if (!download) {
    if (const std::optional<fs::path> place = reader.find(path)) return reader.read(*place);
    throw NotFoundError(set.name, fmt::format("found nothing in {}: it {}. It should hold {}. The option "
                                              "`download` fetches the set (--download)",
                                              path.string(), describe_contents(path), reader.sought()));
  }

  // The first look comes before the lock, which a read-only folder would refuse.
  if (auto source = read_if_whole(set, reader, path)) return source;
  const io::FileLock lock(set.name, path / ("." + set.name + ".lock"));
  if (auto source = read_if_whole(set, reader, path)) return source;
  for (const RemoteFile& file : set.files) {
    io::download(set.name,
                 {.urls = urls_of(set, file), .path = path / file.path, .checksum = "md5:" + file.md5});
    io::make_folders(set.name, path / set.folder);
    reader.unpack(path / file.path, path / set.folder);
  }
  return reader.read(path / set.folder);
}

void read_each(int64_t count, const std::function<void(int64_t index)>& read) {
  std::vector<std::optional<OpError>> faults(count);
  cpu::parallel_for(count, cpu::parallel_threshold, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        read(i);
      } catch (const OpError& error) {
        faults[i] = error;
      }
    }
  });
  std::string lines;
  std::vector<OpError> errors;
  for (const std::optional<OpError>& fault : faults) {
    if (fault) lines.append(lines.empty() ? "" : "\n").append(errors.emplace_back(*fault).what());
  }
  if (!errors.empty()) throw ErrorGroup(lines, errors);
}

}  // namespace wick::data
