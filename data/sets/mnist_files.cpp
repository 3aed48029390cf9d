#include "wick/data/sets/mnist_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "wick/data/sets/find_files.h"

namespace wick::data {
namespace {

namespace fs = std::filesystem;

std::string own_name(MnistKind kind) { return kind == MnistKind::digits ? "mnist" : "fashion-mnist"; }

std::vector<std::string> own_folders(MnistKind kind) {
  if (kind == MnistKind::digits) return {"MNIST/raw", "MNIST"};
  return {"FashionMNIST/raw", "FashionMNIST", "fashion-mnist"};
}

std::string csv_name(const std::string& prefix, Split split) {
  return prefix + (split == Split::train ? "train.csv" : "test.csv");
}

void find_in(const fs::path& folder, MnistKind kind, Split split, std::vector<fs::path>& found) {
  const auto has_idx = [&](Split which) {
    return find_file(folder, idx_images_name(which)) || find_file(folder, idx_labels_name(which));
  };
  if (has_idx(Split::train) || has_idx(Split::test)) found.push_back(folder);
  if (auto npz = find_file(folder, own_name(kind) + ".npz")) found.push_back(*npz);
  for (const std::string& prefix : {own_name(kind) + "_", std::string()}) {
    if (find_file(folder, csv_name(prefix, Split::train)) || find_file(folder, csv_name(prefix, Split::test)))
      found.push_back(find_file(folder, csv_name(prefix, split)).value_or(folder / csv_name(prefix, split)));
  }
}

}  // namespace

std::string idx_images_name(Split split) {
  return split == Split::train ? "train-images-idx3-ubyte" : "t10k-images-idx3-ubyte";
}

std::string idx_labels_name(Split split) {
  return split == Split::train ? "train-labels-idx1-ubyte" : "t10k-labels-idx1-ubyte";
}

std::vector<fs::path> find_mnist(const fs::path& root, MnistKind kind, Split split) {
  // A folder with the set's name comes first, as loose files could be either set's.
  std::vector<std::string> places = own_folders(kind);
  places.insert(places.end(), {"", "raw"});
  std::vector<fs::path> found;
  for (const fs::path& folder : find_folders(root, places)) find_in(folder, kind, split, found);
  return found;
}

std::string describe_mnist_search(MnistKind kind, Split split) {
  return fmt::format("{}[.gz] and {}[.gz], or {}.npz, or {}, itself or under {} or raw",
                     idx_images_name(split), idx_labels_name(split), own_name(kind),
                     csv_name(fmt::format("[{}_]", own_name(kind)), split),
                     fmt::join(own_folders(kind), ", "));
}

}  // namespace wick::data
