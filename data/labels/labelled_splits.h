// Gathering images and their labels one at a time, into the indices of splits.
#pragma once

#include <array>
#include <unordered_map>

#include "wick/data/labels/find_images.h"
#include "wick/data/labels/label_cells.h"

namespace wick::data {

class LabelledSplits {
 public:
  LabelledSplits(const std::string& root, const std::shared_ptr<const PackedFiles>& packed);

  /// `cell` is the text that holds the image's labels, and `origin` says where such texts come from. An image
  /// of no role is for training.
  void add(Role role, std::string_view path, const std::string& cell, const std::string& origin);
  /// `complaint` is the error, unless images can have several labels, or the whole split is held out and has
  /// no labels.
  void add_unlabelled(Role role, std::string_view path, const std::string& complaint);
  /// Counts an image that lies among the others, but is left out.
  void ignore(const std::string& path);

  /// The distinct cells.
  const std::vector<std::string>& cells() const { return cells_; }
  /// `labels` are those of cells(). Without `classes`, each split has the labels that it uses, sorted.
  std::vector<FoundSplit> finish(const CellLabels& labels, const std::vector<std::string>& classes = {}) &&;

 private:
  struct Split {
    /// Its labels are places in `cells_` at first.
    ImageIndex index;
    std::string complaint;
  };
  Split& split_of(Role role);

  /// Those of train, val and test.
  std::array<Split, 3> splits_;
  std::vector<std::string> cells_;
  std::unordered_map<std::string, int64_t> places_;
  int64_t ignored_ = 0;
  std::string ignored_example_;
};

}  // namespace wick::data
