#include "wick/data/images/packed_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "wick/base/text.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/images/image_index.h"
#include "wick/fetch/archive.h"

namespace wick::data {
namespace {

constexpr size_t longest_member_name = 1024;
constexpr int64_t largest_member_in_memory = int64_t{1} << 30;
constexpr int64_t copy_piece_bytes = 64 << 10;

bool write_whole(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

/// A file in memory with the `size` bytes that the deflate stream at `offset` holds. libarchive cannot go
/// back to a member.
io::Descriptor inflated(const io::InputFile& archive, int64_t offset, int64_t size) {
  if (size > largest_member_in_memory) archive.refuse("it unpacks to more than the limit of 1 GiB");
  io::Descriptor memory(memfd_create("member", MFD_CLOEXEC));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::array<char, copy_piece_bytes / 4> in;
  std::array<char, copy_piece_bytes> out;
  for (int status = Z_OK; size > 0 && status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.avail_in = std::min<int64_t>(in.size(), archive.size() - offset);
      stream.next_in = reinterpret_cast<Bytef*>(in.data());
      archive.read(std::exchange(offset, offset + stream.avail_in), in.data(), stream.avail_in);
    }
    stream.avail_out = out.size();
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    status = inflate(&stream, Z_NO_FLUSH);
    const auto total = static_cast<int64_t>(stream.total_out);
    if (status == Z_STREAM_END ? total != size : status != Z_OK || total > size)
      archive.refuse("its part of the archive is damaged; fetch the archive again");
    if (!write_whole(memory.get(), {out.data(), out.size() - stream.avail_out}))
      archive.refuse("{}", io::system_reason());
  }
  return memory;
}

/// Some archives have "./" or "/" in front, or the backslashes of Windows.
std::string plain_member_name(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return std::filesystem::path(name).relative_path().lexically_normal();
}

}  // namespace

PackedFiles::PackedFiles(const std::string& root) : prefix_(with_slash(root)) {}

void PackedFiles::add(std::string_view path, int64_t offset, int64_t size, int32_t holder, bool is_deflated) {
  members_.push_back({std::ssize(names_), offset, size, holder, is_deflated});
  names_.append(path.substr(prefix_.size())).push_back('\0');
}

void PackedFiles::add_archive(const io::InputFile& archive) {
  const auto holder = static_cast<int32_t>(holders_.size());
  const std::string prefix = holders_.emplace_back(archive.path()) + '/';
  // Nothing is unpacked into memory, so the members together may be of any size.
  io::Archive members(archive, INT64_MAX);
  while (members.next()) {
    if (members.name().size() > longest_member_name)
      archive.refuse("the name {} is longer than the limit of {} bytes", io::quote(members.name()),
                     longest_member_name);
    const std::string path = prefix + plain_member_name(members.name());
    if (const auto place = members.place()) {
      add(path, place->offset, members.size(), holder, place->is_deflated);
      continue;
    }
    add(path, copied_bytes_, members.size(), in_copies);
    for (io::Cursor content = members.content(); content.left() > 0;)
      copy(archive, content.text(std::min(content.left(), copy_piece_bytes)));
  }
  if (!members.passed_link().empty()) {
    archive.refuse(
        "{} is a link, so images could be missed; unpack it, or pack it with tar --dereference "
        "--hard-dereference",
        io::quote(members.passed_link()));
  }
}

void PackedFiles::add_file(const io::InputFile& file) {
  add(file.path().string(), 0, file.size(), static_cast<int32_t>(holders_.size()));
  holders_.push_back(file.path());
}

void PackedFiles::add_copy(const io::InputFile& origin, const std::string& member, std::string_view bytes) {
  add(origin.path().string() + '/' + member, copied_bytes_, std::ssize(bytes), in_copies);
  copy(origin, bytes);
}

void PackedFiles::copy(const io::InputFile& origin, std::string_view bytes) {
  // /tmp is often in memory.
  const std::string chosen = io::environment("TMPDIR");
  const std::string folder = chosen.empty() ? "/var/tmp" : chosen;
  if (!copies_.is_open()) {
    std::string path = folder + "/wick-XXXXXX";
    copies_ = io::Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (copies_.is_open()) unlink(path.c_str());
  }
  if (!copies_.is_open() || !write_whole(copies_.get(), bytes)) {
    origin.refuse(
        "its images need a temporary copy in {}, which failed ({}); set TMPDIR to a folder with room", folder,
        io::system_reason());
  }
  copied_bytes_ += std::ssize(bytes);
}

void PackedFiles::finish() {
  // As when an archive is unpacked, the last member of a name is the one that stays.
  std::ranges::reverse(members_);
  const auto name = [&](const Member& member) { return name_of(member); };
  std::ranges::stable_sort(members_, {}, name);
  members_.erase(std::ranges::unique(members_, {}, name).begin(), members_.end());
  members_.shrink_to_fit();
  names_.shrink_to_fit();
}

std::vector<PackedFiles::Member>::const_iterator PackedFiles::find(std::string_view name) const {
  return std::ranges::lower_bound(members_, name, {}, [&](const Member& member) { return name_of(member); });
}

ImageFile PackedFiles::open(const std::string& op, const std::string& path) const {
  const auto member = find(std::string_view(path).substr(prefix_.size()));
  if (!contains(path)) throw FileError(op, path, "it is not in the archive");
  io::Descriptor holder(member->holder == in_copies
                            ? fcntl(copies_.get(), F_DUPFD_CLOEXEC, 0)
                            : ::open(holders_[member->holder].c_str(), O_RDONLY | O_CLOEXEC));
  if (!holder.is_open() && member->size > 0) throw FileError(op, path, io::system_reason());
  if (!member->is_deflated) return {op, path, std::move(holder), member->offset, member->size};
  const int64_t length = lseek(holder.get(), 0, SEEK_END);
  const io::InputFile rest(op, path, std::move(holder), 0, std::max(length, member->offset));
  return {op, path, inflated(rest, member->offset, member->size), 0, member->size};
}

io::InputFile PackedFiles::open_alone(const std::string& op, const std::string& path) const {
  ImageFile member = open(op, path);
  if (member.size() > largest_member_in_memory) member.refuse("it is larger than the limit of 1 GiB");
  io::Descriptor memory(memfd_create("member", MFD_CLOEXEC));
  for (int64_t offset = 0; offset < member.size(); offset += copy_piece_bytes) {
    if (!write_whole(memory.get(), member.up_to(offset, copy_piece_bytes)))
      member.refuse("{}", io::system_reason());
  }
  return {op, path, std::move(memory), 0, member.size()};
}

bool PackedFiles::contains(const std::string& path) const {
  const std::string_view name = std::string_view(path).substr(prefix_.size());
  const auto member = find(name);
  return member != members_.end() && name_of(*member) == name;
}

PackedFiles::Listing PackedFiles::list(const std::string& folder) const {
  const std::string prefix = with_slash(folder).substr(prefix_.size());
  Listing listing;
  for (auto member = find(prefix); member != members_.end() && name_of(*member).starts_with(prefix);) {
    const std::string_view rest = name_of(*member).substr(prefix.size());
    const size_t slash = rest.find('/');
    if (slash == std::string_view::npos) {
      listing.files.emplace_back(rest);
      ++member;
    } else {
      // The character after the slash passes over all that is in the folder.
      member =
          find(prefix + listing.folders.emplace_back(rest.substr(0, slash)) + static_cast<char>('/' + 1));
    }
  }
  return listing;
}

std::string_view without_archive_ending(std::string_view name) {
  for (const std::string_view ending : {".zip", ".tar", ".tar.gz", ".tgz"}) {
    if (has_ending(name, ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

bool has_archive_name(std::string_view name) { return without_archive_ending(name) != name; }

}  // namespace wick::data
