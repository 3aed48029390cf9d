#include "tests/data/sets/set_files.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <random>

#include "tests/support/files.h"
#include "wick/tensor/error.h"

namespace wick::test {
namespace {

using namespace std::string_literals;

std::string packed(int format, int filter, const Files& files) {
  const TempDir dir;
  const std::shared_ptr<archive> writer(archive_write_new(), archive_write_free);
  archive_write_set_format(writer.get(), format);
  archive_write_add_filter(writer.get(), filter);
  archive_write_open_filename(writer.get(), (dir / "packed").c_str());
  for (const auto& [name, content] : files) {
    const std::shared_ptr<archive_entry> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(content));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), content.data(), content.size());
  }
  archive_write_close(writer.get());
  return read_file(dir / "packed");
}

// As Python 2 pickled the originals.
std::string four_bytes(uint32_t number) { return {reinterpret_cast<const char*>(&number), 4}; }
std::string pickled(int number) { return "J" + four_bytes(number); }
std::string pickled(const std::string& text) { return "T" + four_bytes(text.size()) + text; }

std::string pickled_matrix(int rows, const std::string& bytes) {
  const std::string array =
      "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n(" + pickled(0) + "t" + pickled("b") + "\x87R";
  const std::string type = "cnumpy\ndtype\n(" + pickled("u1") + pickled(0) + pickled(1) + "tR(" + pickled(3) +
                           pickled("|") + "NNN" + pickled(-1) + pickled(-1) + pickled(0) + "tb";
  return array + "(" + pickled(1) + "(" + pickled(rows) + pickled(3072) + "t" + type + "\x89" +
         pickled(bytes) + "tb";
}

}  // namespace

void write_files(const std::filesystem::path& folder, const Files& files) {
  for (const auto& [name, content] : files) {
    // On ext4, writing over a file waits for the disk.
    std::filesystem::remove(folder / name);
    write_file(folder / name, content);
  }
}

Files under(const std::string& folder, const Files& files) {
  Files moved;
  for (const auto& [name, content] : files) moved[folder + "/" + name] = content;
  return moved;
}

std::string gzip(const std::string& content) {
  return packed(ARCHIVE_FORMAT_RAW, ARCHIVE_FILTER_GZIP, {{"content", content}});
}
std::string tar(const Files& files) { return packed(ARCHIVE_FORMAT_TAR_GNUTAR, ARCHIVE_FILTER_NONE, files); }
std::string zip(const Files& files) { return packed(ARCHIVE_FORMAT_ZIP, ARCHIVE_FILTER_NONE, files); }

std::string cifar_batch(Edition edition, int classes, const std::vector<int>& labels) {
  constexpr int coarse_label = 19;
  std::string bytes;
  std::string fine;
  std::string coarse;
  for (const int label : labels) {
    if (edition == Edition::binary && classes == 100) bytes += static_cast<char>(coarse_label);
    if (edition == Edition::binary) bytes += static_cast<char>(label);
    for (int place = 0; place < 3072; ++place) bytes += static_cast<char>(cifar_pixel(label, place));
    fine += pickled(label);
    coarse += pickled(coarse_label);
  }
  if (edition == Edition::binary) return bytes;
  const std::string key = classes == 100
                              ? pickled("coarse_labels") + "](" + coarse + "e" + pickled("fine_labels")
                              : pickled("labels");
  return "\x80\x02}("s + pickled("data") + pickled_matrix(static_cast<int>(labels.size()), bytes) + key +
         "](" + fine + "eu.";
}

Files cifar_files(Edition edition, int classes) {
  const std::string ending = edition == Edition::binary ? ".bin" : "";
  if (classes == 100) {
    return {{"train" + ending, cifar_batch(edition, 100, {90, 91, 92, 93, 94, 95, 96, 97, 98, 99})},
            {"test" + ending, cifar_batch(edition, 100, {7})}};
  }
  Files files = {{"test_batch" + ending, cifar_batch(edition, 10, {7})}};
  for (int i = 0; i < 5; ++i)
    files["data_batch_" + std::to_string(i + 1) + ending] = cifar_batch(edition, 10, {2 * i, 2 * i + 1});
  return files;
}

SmallStandardSets::SmallStandardSets() {
  for (data::StandardSet* set : {&data::standard_sets().cifar10, &data::standard_sets().cifar100}) {
    set->train_size = 10;
    set->test_size = 1;
  }
}

int count_refused_mutations(const std::string& bytes, const std::function<void(const std::string&)>& read) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string changed = bytes;
    // Most of the structure is near the start.
    const size_t place = random() % (trial % 2 == 0 ? bytes.size() : std::min<size_t>(bytes.size(), 200));
    if (trial % 3 == 0) {
      changed.resize(place);
    } else {
      changed[place] = static_cast<char>(random());
    }
    try {
      read(changed);
    } catch (const Error&) {
      ++refused;
    }
  }
  return refused;
}

}  // namespace wick::test
