// The instructions of Python's pickle format, but those for extensions and for buffers outside it.
#pragma once

#include <cstdint>

namespace wick::io {

/// A digit is the width of the number or length that follows; `line` means that a line of text does.
enum class Opcode : uint8_t {
  protocol = 0x80,
  frame = 0x95,
  stop = '.',
  mark = '(',
  discard = '0',
  discard_marked = '1',
  duplicate = '2',

  put_line = 'p',
  put1 = 'q',
  put4 = 'r',
  memoize = 0x94,
  get_line = 'g',
  get1 = 'h',
  get4 = 'j',

  none = 'N',
  new_true = 0x88,
  new_false = 0x89,
  int_line = 'I',
  int1 = 'K',
  int2 = 'M',
  int4 = 'J',
  long_line = 'L',
  long1 = 0x8a,
  long4 = 0x8b,
  float_line = 'F',
  float8 = 'G',

  string_line = 'S',
  string1 = 'U',
  string4 = 'T',
  bytes1 = 'C',
  bytes4 = 'B',
  bytes8 = 0x8e,
  bytearray8 = 0x96,
  unicode_line = 'V',
  unicode1 = 0x8c,
  unicode4 = 'X',
  unicode8 = 0x8d,

  empty_list = ']',
  marked_list = 'l',
  append = 'a',
  appends = 'e',
  empty_tuple = ')',
  marked_tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  empty_dict = '}',
  marked_dict = 'd',
  set_item = 's',
  set_items = 'u',
  empty_set = 0x8f,
  add_items = 0x90,
  marked_frozenset = 0x91,

  global_lines = 'c',
  instance_lines = 'i',
  stack_global = 0x93,
  reduce = 'R',
  new_object = 0x81,
  new_object_with_keywords = 0x92,
  build = 'b',
  persistent_line = 'P',
  persistent = 'Q',
};

}  // namespace wick::io
