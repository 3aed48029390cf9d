// What a folder's name says about the split that it may be. The names of splits are listed nowhere else.
#pragma once

#include <cstdint>
#include <string_view>

namespace wick::data {

enum class Role : uint8_t { none, train, val, test };

/// What a folder of loose images is, when it lies beside class folders.
enum class WhenLoose : uint8_t { a_class, unlabelled, in_doubt };

struct SplitName {
  Role role = Role::none;
  /// Whether the name says nothing else, as with "Test1" or "training_set", but not "seg_test" or
  /// "test_tube".
  bool is_plain = false;
  /// The lowest rank is taken where several folders have one role.
  int rank = 0;
  WhenLoose when_loose = WhenLoose::a_class;
};

SplitName split_name(std::string_view name);

/// Whether the name only says that the folder holds data, as with "images" or "val".
bool names_no_class(std::string_view name);
/// The same without the names of splits, which can be classes too.
bool names_only_data(std::string_view name);
/// Whether any of its words says so, as in "images_part_1".
bool mentions_data(std::string_view name);

}  // namespace wick::data
