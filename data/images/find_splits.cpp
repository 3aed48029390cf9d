#include "wick/data/images/find_splits.h"

#include <fmt/format.h>

#include <algorithm>

#include "wick/data/image_folder.h"
#include "wick/data/images/split_name.h"
#include "wick/tensor/check.h"

namespace wick::data {
namespace {

using Names = std::set<std::string>;

Names names_in(const Folder& folder) {
  const std::vector<std::string> names = names_of(folder.filled());
  return {names.begin(), names.end()};
}

int64_t shared(const Names& a, const Names& b) {
  return std::ranges::count_if(a, [&](const std::string& name) { return b.contains(name); });
}

/// Whether the two could be the classes of two splits, one of which may lack some. One shared name is not
/// enough, since every class may keep its files in a folder such as images/.
bool are_alike(const Names& a, const Names& b) {
  const int64_t common = shared(a, b);
  return common >= 2 && 2 * common >= std::min(std::ssize(a), std::ssize(b));
}

/// Goes down through lone folders, such as an archive's own, if that leads to several classes or splits.
const Folder& unwrapped(const Folder& folder) {
  // A wrapper may hold a cover picture, but a folder with more images is a class.
  constexpr int64_t most_covers = 3;
  const std::vector<const Folder*> filled = folder.filled();
  if (filled.size() != 1 ||
      std::max(folder.contents().image_count, filled[0]->contents().image_count) > most_covers)
    return folder;
  const Folder& inner = unwrapped(*filled[0]);
  const size_t count = inner.filled().size();
  const bool is_namesake = filled[0]->name() == folder.name();
  return count >= 2 || (count == 1 && is_namesake) ? inner : folder;
}

/// A folder at the top, which may be a split or a class.
struct Part {
  explicit Part(const Folder* outer)
      : outer(outer), inner(&unwrapped(*outer)), classes(names_in(*inner)), name(split_name(outer->name())) {}

  bool is_held_out() const { return name.role == Role::val || name.role == Role::test; }

  const Folder* outer;
  const Folder* inner;
  /// The classes that it has if it is a split.
  Names classes;
  SplitName name;
};
using Parts = std::vector<const Part*>;

std::string listed_parts(const Parts& parts) {
  std::vector<std::string> names;
  for (const Part* part : parts) names.push_back(part->outer->name());
  return listed(names);
}

class Reader {
 public:
  explicit Reader(const Folder& top) : top_(top), names_(names_in(top)) {
    for (const Folder* folder : top.filled()) parts_.emplace_back(folder);
  }

  Layout read() const {
    const Part* train = training_split();
    return train != nullptr ? as_splits(*train) : as_classes();
  }

 private:
  template <class Test>
  Parts those(const Test& passes) const {
    Parts found;
    for (const Part& part : parts_) {
      if (passes(part)) found.push_back(&part);
    }
    return found;
  }

  /// Whether it has the class folders that lie beside it.
  bool mirrors_top(const Part& part) const {
    const int64_t own = part.classes.contains(part.outer->name()) ? 1 : 0;
    const int64_t common = shared(part.classes, names_) - own;
    return part.is_held_out() && part.name.is_plain ? common > 0
                                                    : common >= 2 && are_alike(part.classes, names_);
  }

  /// A name such as "seg_train" could also be a class, as "bullet_train" is, so the structure must agree.
  bool is_named_split(const Part& part) const {
    if (part.name.role == Role::none || part.classes.empty()) return false;
    if (part.name.is_plain) return true;
    const auto is_twin = [&](const Part& other) {
      return &other != &part && are_alike(other.classes, part.classes);
    };
    const auto is_nested = [](const Part& other) { return other.classes.size() >= 2; };
    const auto has_role = [](const Part& other) { return other.name.role != Role::none; };
    return std::ranges::any_of(parts_, is_twin) ||
           (is_nested(part) && (those(is_nested).size() == 1 || std::ranges::all_of(parts_, has_role)));
  }

  /// The part whose name fits best, or null if there is none.
  const Part* best(Parts parts) const {
    if (parts.empty()) return nullptr;
    const int rank = std::ranges::min(parts, {}, [](const Part* part) { return part->name.rank; })->name.rank;
    std::erase_if(parts, [&](const Part* part) { return part->name.rank != rank; });
    if (parts.size() > 1) {
      fail(top_.op(),
           "{}: several folders ({}) could be the same split; call the ones to use train, val and test, or "
           "give the training split alone",
           top_.path(), listed_parts(parts));
    }
    return parts[0];
  }

  /// The training split, or null if the classes lie at the top.
  const Part* training_split() const {
    const Parts held = those([&](const Part& part) { return part.is_held_out() && is_named_split(part); });
    const Part* train =
        best(those([&](const Part& part) { return part.name.role == Role::train && is_named_split(part); }));
    if (train == nullptr) {
      // The training split may have any name, if only it has the classes of a test split.
      const Parts twins = those([&](const Part& part) {
        const auto fits = [&](const Part* split) {
          return are_alike(part.classes, split->classes) ||
                 (split->name.is_plain && part.classes.size() >= 2 &&
                  shared(split->classes, part.classes) == std::ssize(split->classes));
        };
        return part.name.role == Role::none && std::ranges::any_of(held, fits);
      });
      return twins.size() == 1 ? twins[0] : nullptr;
    }
    // With test/car and test/train, the train beside car is a class.
    const auto makes_it_a_class = [&](const Part* split) {
      return mirrors_top(*split) && shared(split->classes, train->classes) == 0;
    };
    return std::ranges::any_of(held, makes_it_a_class) ? nullptr : train;
  }

  /// The folder of classes in the split that has this role, or null if there is none or it has no labels.
  const Folder* labelled(Role role, const Names& classes, const Parts& splits) const {
    const auto is_labelled = [&](const Part& part) {
      if (holder_of(*part.outer, classes) != nullptr) return true;
      // Unlabelled images are often put in one folder, so that they can be loaded as a class.
      const bool is_dummy =
          part.classes.size() == 1 && (role == Role::test || names_no_class(*part.classes.begin()));
      return part.name.is_plain && !part.classes.empty() && !is_dummy;
    };
    Parts fitting = splits;
    std::erase_if(fitting, [&](const Part* part) { return part->name.role != role || !is_labelled(*part); });
    const Part* split = best(fitting);
    if (split == nullptr) return nullptr;
    const Folder* holder = holder_of(*split->outer, classes);
    return holder != nullptr ? holder : split->inner;
  }

  Layout as_splits(const Part& train) const {
    const Parts held = those([](const Part& part) { return part.is_held_out(); });
    const Parts others =
        those([&](const Part& part) { return &part != &train && part.name.role == Role::none; });
    const auto agrees = [&](const Part* part) { return holder_of(*part->outer, train.classes) != nullptr; };
    // The other folders could be classes, and `train` one with folders of its own.
    const bool is_confirmed = std::ranges::any_of(held, agrees) &&
                              (train.name.is_plain || std::ranges::count_if(others, agrees) < 2);
    if (!is_confirmed && others.size() > (held.empty() ? 0 : 1)) {
      refuse(fmt::format("{} is the training split, with the classes {}", train.outer->name(),
                         classes_of(train)),
             fmt::format("give {}", train.inner->path()));
    }
    return {&top_, train.inner, labelled(Role::val, train.classes, held),
            labelled(Role::test, train.classes, held)};
  }

  Layout as_classes() const {
    const auto is_unlabelled = [](const Part& part) {
      return part.name.when_loose == WhenLoose::unlabelled && part.classes.size() <= 1;
    };
    const Parts mirrors = those([&](const Part& part) { return part.is_held_out() && mirrors_top(part); });
    const auto is_beside = [&](const Part& part) {
      return std::ranges::count(mirrors, &part) > 0 || is_unlabelled(part);
    };
    const Parts beside = those(is_beside);
    const Parts classes = those([&](const Part& part) { return !is_beside(part); });
    const std::string doubt = doubt_about(classes, beside, mirrors);
    if ((!beside.empty() || !doubt.empty()) && another_split_agrees()) return {&top_, &top_};

    if (!parts_.empty() && std::ranges::all_of(parts_, [](const Part& part) { return part.name.is_plain; })) {
      fail(top_.op(),
           "{}: its folders ({}) are parts of a data set, but there is no training split with a folder for "
           "each class; sort the images into such folders, or if these are the classes, rename them or name "
           "them in ImageFolder's option classes (--no-splits); {}",
           top_.path(), listed(names_of(top_.filled())), other_labels_hint);
    }
    if (!doubt.empty())
      refuse(doubt,
             "give the folder that holds only the classes, move the others away, or call labelled splits "
             "train, val and test");
    Names names = names_;
    for (const Part* part : beside) names.erase(part->outer->name());
    Layout layout{&top_, &top_, labelled(Role::val, names, mirrors), labelled(Role::test, names, mirrors)};
    for (const Part* part : beside) layout.beside.push_back(part->outer);
    return layout;
  }

  /// Another way to read the folders, if there is one.
  std::string doubt_about(const Parts& classes, const Parts& beside, const Parts& mirrors) const {
    if (classes.empty()) return {};
    const Part* widest = std::ranges::max(classes, {}, [](const Part* part) { return part->classes.size(); });
    Parts alike = classes;
    std::erase_if(alike, [&](const Part* part) { return !are_alike(part->classes, widest->classes); });
    const bool is_labelled_beside = !mirrors.empty();
    if (!is_labelled_beside && alike.size() >= 2 && 2 * alike.size() >= classes.size())
      return fmt::format("{} are splits, with the classes {}", listed_parts(alike), classes_of(*widest));

    for (const Part* part : classes) {
      const std::string& name = part->outer->name();
      if (mirrors_top(*part))
        return fmt::format("{} is a split or a copy of the set, with the classes {}", name,
                           classes_of(*part));
      if (std::ranges::any_of(mirrors, [&](const Part* split) { return split->classes.contains(name); }))
        continue;
      if (is_named_split(*part) && part->classes.size() >= 2)
        return fmt::format("{} is a split, with the classes {}", name, classes_of(*part));
      const bool pairs_up = part->name.is_plain && part->name.role == Role::train && !beside.empty();
      if (part->name.when_loose == WhenLoose::in_doubt || pairs_up)
        return fmt::format("{} is a split without labels", name);
    }
    // Classes could be "control", "placebo" and "test", or have "test1" and "test2" among them.
    const auto is_like_a_class = [](const Part* part) { return part->classes.empty(); };
    if (!is_labelled_beside &&
        (beside.size() > (classes.size() == 1 ? 0 : 1) || std::ranges::any_of(beside, is_like_a_class)))
      return fmt::format("{} is a split without labels", beside[0]->outer->name());
    return {};
  }

  /// Whether `top_` is itself a split, and one beside it has the same folders. Then they are all classes.
  bool another_split_agrees() const {
    namespace fs = std::filesystem;
    std::error_code unreadable;
    fs::path split = fs::absolute(top_.path(), unreadable).lexically_normal();
    if (!split.has_filename()) split = split.parent_path();
    // In seg_train/seg_train, the other splits lie beside the outer folder.
    const bool is_doubled = split.filename() == split.parent_path().filename();
    if (is_doubled) split = split.parent_path();
    const Role role = split_name(split.filename().string()).role;
    if (role == Role::none) return false;
    const auto agrees = [&](const fs::path& other) {
      const Role other_role = split_name(other.filename().string()).role;
      const fs::path inner = is_doubled ? other / other.filename() : other;
      const auto has = [&](const std::string& name) { return fs::is_directory(inner / name, unreadable); };
      return other_role != Role::none && other_role != role && std::ranges::all_of(names_, has);
    };
    return std::ranges::any_of(fs::directory_iterator(split.parent_path(), unreadable), agrees);
  }

  static std::string classes_of(const Part& part) { return listed(names_of(part.inner->filled())); }

  /// `reading` is the one in which not all the folders are classes, and `way_out` leads to it.
  [[noreturn]] void refuse(const std::string& reading, const std::string& way_out) const {
    fail(top_.op(),
         "{}: its folders can be read in two ways. If {}, then {}. If the classes are {}, then name them in "
         "ImageFolder's option classes (--no-splits)",
         top_.path(), reading, way_out, listed(names_of(top_.filled())));
  }

  const Folder& top_;
  Names names_;
  std::vector<Part> parts_;
};

}  // namespace

Layout find_layout(const Folder& root) { return Reader(unwrapped(root)).read(); }

const Folder* holder_of(const Folder& folder, const std::set<std::string>& classes) {
  if (classes.empty()) return nullptr;
  const std::vector<const Folder*> filled = folder.filled();
  if (std::ranges::any_of(filled, [&](const Folder* inner) { return classes.contains(inner->name()); }))
    return &folder;
  return filled.size() == 1 ? holder_of(*filled[0], classes) : nullptr;
}

Splits find_splits(const std::filesystem::path& root) {
  const Folder tree("find_splits", root, {});
  const Layout layout = find_layout(tree);
  Splits splits{layout.train->path()};
  if (layout.val != nullptr) splits.val = layout.val->path();
  if (layout.test != nullptr) splits.test = layout.test->path();
  return splits;
}

}  // namespace wick::data
