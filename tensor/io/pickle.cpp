// The pickle machine. Python's pickletools module describes each instruction.
#include "wick/tensor/io/pickle.h"

#include <utf8.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "wick/tensor/creation.h"
#include "wick/tensor/io/pickle_objects.h"
#include "wick/tensor/io/pickle_opcodes.h"
#include "wick/tensor/io/stored_type.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::io {
namespace {

using Kind = Object::Kind;
using enum Opcode;

constexpr int newest_protocol = 5;

class Machine {
 public:
  Machine(Cursor& source, std::deque<Object>& objects) : source_(source), maker_(source, objects) {}

  const Object& run() {
    for (Opcode opcode{}; (opcode = source_.number<Opcode>()) != stop;) {
      if (!push_atom(opcode) && !fill_container(opcode) && !rebuild(opcode)) manage(opcode);
    }
    return top();
  }

 private:
  // Each of the next three returns whether the instruction was one of its own.

  bool push_atom(Opcode opcode) {
    switch (opcode) {
      case none: push_new({}); break;
      case new_true: push_integer(1); break;
      case new_false: push_integer(0); break;
      case int1: push_integer(source_.number<uint8_t>()); break;
      case int2: push_integer(source_.number<uint16_t>()); break;
      case int4: push_integer(source_.number<int32_t>()); break;
      case long1: push_long(source_.text(source_.number<uint8_t>())); break;
      case long4: push_long(source_.text(source_.number<int32_t>())); break;
      case int_line:
      case long_line: push_decimal(line()); break;
      case float8: push_real(std::bit_cast<double>(__builtin_bswap64(source_.number<uint64_t>()))); break;
      case float_line: push_real(parsed<double>(line())); break;
      case string1:
      case bytes1:
      case unicode1: push_text(source_.text(source_.number<uint8_t>())); break;
      case string4:
      case bytes4:
      case unicode4: push_text(source_.text(source_.number<uint32_t>())); break;
      case bytes8:
      case bytearray8:
      case unicode8: push_text(source_.text(source_.number<int64_t>())); break;
      case string_line: push_text(from_repr(line())); break;
      case unicode_line: push_text(from_raw_unicode(line())); break;
      default: return false;
    }
    return true;
  }

  bool fill_container(Opcode opcode) {
    switch (opcode) {
      case empty_list:
      case empty_tuple: push_new({.kind = Kind::sequence}); break;
      case empty_dict: push_new({.kind = Kind::dict}); break;
      case empty_set: push_new({.kind = Kind::other}); break;
      case tuple1: push_container(Kind::sequence, pop(1)); break;
      case tuple2: push_container(Kind::sequence, pop(2)); break;
      case tuple3: push_container(Kind::sequence, pop(3)); break;
      case marked_list:
      case marked_tuple: push_container(Kind::sequence, pop_marked()); break;
      case marked_dict: push_container(Kind::dict, pop_marked()); break;
      case marked_frozenset: push_container(Kind::other, pop_marked()); break;
      case append: extend(Kind::sequence, pop(1)); break;
      case appends: extend(Kind::sequence, pop_marked()); break;
      case set_item: extend(Kind::dict, pop(2)); break;
      case set_items: extend(Kind::dict, pop_marked()); break;
      case add_items: extend(Kind::other, pop_marked()); break;
      default: return false;
    }
    return true;
  }

  bool rebuild(Opcode opcode) {
    switch (opcode) {
      case global_lines:
      case instance_lines: {
        const std::string module = line();
        Object& global = maker_.global(module, line());
        push(opcode == global_lines ? global
                                    : maker_.call(global, {.kind = Kind::sequence, .items = pop_marked()}));
        break;
      }
      case stack_global: {
        const Items names = pop(2);
        push(maker_.global(names[0]->text, names[1]->text));
        break;
      }
      case reduce:
      case new_object: {
        const Items parts = pop(2);
        push(maker_.call(*parts[0], *parts[1]));
        break;
      }
      case new_object_with_keywords: {
        const Items parts = pop(3);
        push(maker_.call(*parts[0], *parts[1]));
        break;
      }
      case build: {
        const Object& state = *pop(1)[0];
        maker_.build(top(), state);
        break;
      }
      case persistent_line: push_text(line()); [[fallthrough]];
      case persistent: push_container(Kind::reference, pop(1)); break;
      default: return false;
    }
    return true;
  }

  void manage(Opcode opcode) {
    switch (opcode) {
      case protocol:
        if (const int version = source_.number<uint8_t>(); version > newest_protocol)
          source_.refuse("its pickle has the protocol {}, but the newest known is {}", version,
                         newest_protocol);
        break;
      case frame: source_.require(source_.number<int64_t>()); break;
      case mark:
        count_object();
        marks_.push_back(stack_.size());
        break;
      case discard: available() == 0 ? pop_marked() : pop(1); break;
      case discard_marked: pop_marked(); break;
      case duplicate: push(top()); break;
      case put_line: remember(parsed<uint32_t>(line())); break;
      case put1: remember(source_.number<uint8_t>()); break;
      case put4: remember(source_.number<uint32_t>()); break;
      case memoize: remember(memo_.size()); break;
      case get_line: recall(parsed<uint32_t>(line())); break;
      case get1: recall(source_.number<uint8_t>()); break;
      case get4: recall(source_.number<uint32_t>()); break;
      default:
        source_.refuse("it is not a pickle of plain data: it has the instruction 0x{:02x}",
                       static_cast<int>(opcode));
    }
  }

  using Items = std::vector<Object*>;

  [[noreturn]] void refuse(std::string_view fault) const {
    source_.refuse("its pickle is damaged: {}", fault);
  }

  void count_object() {
    if (++count_ > max_pickle_objects)
      source_.refuse("its pickle has more than the limit of {} objects", max_pickle_objects);
  }

  void push(Object& object) {
    count_object();
    stack_.push_back(&object);
  }
  void push_new(Object object) { push(maker_.make(std::move(object))); }
  void push_integer(int64_t value) { push_new({.kind = Kind::integer, .integer = value}); }
  void push_real(double value) { push_new({.kind = Kind::real, .real = value}); }
  void push_text(std::string text) { push_new({.kind = Kind::text, .text = std::move(text)}); }

  void push_long(const std::string& bytes) {
    if (bytes.size() > sizeof(int64_t)) return push_new({.kind = Kind::other});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&value), bytes.size());
    push_integer(value);
  }

  void push_decimal(std::string_view digits) {
    if (digits.ends_with('L')) digits.remove_suffix(1);
    int64_t value = 0;
    if (std::from_chars(digits.begin(), digits.end(), value).ec == std::errc::result_out_of_range)
      return push_new({.kind = Kind::other});
    push_integer(parsed<int64_t>(digits));
  }

  void push_container(Kind kind, const Items& items) {
    push_new({.kind = kind});
    extend(kind, items);
  }

  void extend(Kind kind, const Items& items) {
    // Only a subclass of dict or list is filled so, and its items are what they would be in those.
    if (top().kind == Kind::opaque) top() = {.kind = kind};
    if (top().kind != kind) refuse("it adds to something that is not a container");
    if (kind == Kind::dict && items.size() % 2 != 0) refuse("a key has no value");
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  /// A mark hides what lies under it.
  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  Object& top() const {
    if (available() == 0) refuse("it takes from an empty stack");
    return *stack_.back();
  }

  Items pop(size_t count) {
    if (available() < count) refuse("it takes from an empty stack");
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_marked() {
    if (marks_.empty()) refuse("it lacks a mark");
    Items items = pop(available());
    marks_.pop_back();
    return items;
  }

  void remember(size_t slot) {
    count_object();
    memo_[slot] = &top();
  }

  void recall(size_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) refuse("it refers to an object that it has not made");
    push(*found->second);
  }

  // The rest reads the text of protocol 0.

  std::string line() {
    std::string text;
    for (char letter = 0; (letter = source_.number<char>()) != '\n';) text += letter;
    return text;
  }

  template <class T, class... Base>
  T parsed(std::string_view digits, Base... base) const {
    T value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
    if (error != std::errc() || end != digits.end()) refuse(quote(digits) + " is not a number");
    return value;
  }

  /// Python 2's repr() of a str.
  std::string from_repr(std::string_view repr) const {
    if (repr.size() < 2 || repr.front() != repr.back()) refuse("a string lacks its quotes");
    std::string text;
    for (size_t i = 1; i + 1 < repr.size(); ++i) {
      if (repr[i] != '\\') {
        text += repr[i];
      } else if (repr[++i] == 'x') {
        text += static_cast<char>(parsed<uint8_t>(repr.substr(i + 1, 2), 16));
        i += 2;
      } else {
        const size_t control = std::string_view("nrt").find(repr[i]);
        text += control == std::string_view::npos ? repr[i] : "\n\r\t"[control];
      }
    }
    return text;
  }

  /// Latin-1, with \uXXXX or \UXXXXXXXX for the rest.
  std::string from_raw_unicode(std::string_view raw) const {
    std::string text;
    for (size_t i = 0; i < raw.size(); ++i) {
      const std::string_view two = raw.substr(i, 2);
      if (two == "\\u" || two == "\\U") {
        const size_t digits = two == "\\u" ? 4 : 8;
        utf8::unchecked::append(parsed<uint32_t>(raw.substr(i + 2, digits), 16), std::back_inserter(text));
        i += digits + 1;
      } else {
        utf8::unchecked::append(static_cast<uint8_t>(raw[i]), std::back_inserter(text));
      }
    }
    return text;
  }

  Cursor& source_;
  ObjectMaker maker_;
  Items stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Object*> memo_;
  int64_t count_ = 0;
};

}  // namespace

const Object* Object::find(std::string_view key) const {
  // As in Python, the last of equal keys wins.
  for (size_t end = kind == Kind::dict ? items.size() : 0; end > 0; end -= 2) {
    if (items[end - 2]->kind == Kind::text && items[end - 2]->text == key) return items[end - 1];
  }
  return nullptr;
}

Pickle::Pickle(Cursor& source) : origin_(source.derived(0, {})), size_(source.left()) {
  root_ = &Machine(source, objects_).run();
  size_ -= source.left();
}

std::vector<int64_t> Pickle::to_integers(const Object& object, std::string_view name) const {
  const auto is_integer = [](const Object* item) { return item->kind == Kind::integer; };
  if (object.kind != Kind::sequence || !std::ranges::all_of(object.items, is_integer))
    origin_.refuse("{} lacks a list of integers where one is expected", quote(name));
  std::vector<int64_t> values(object.items.size());
  std::ranges::transform(object.items, values.begin(), &Object::integer);
  return values;
}

// An array's items are its type, sizes and bytes, and perhaps a permutation. Its integer is Fortran's order.
Tensor Pickle::to_tensor(const Object& object, std::string_view name) const {
  if (object.kind == Kind::sequence) return tensor(to_integers(object, name));
  const std::vector<Object*>& parts = object.items;
  if (object.kind != Kind::array || parts.empty() || parts[0]->kind != Kind::numpy_type)
    origin_.refuse("{} is not a NumPy array", quote(name));
  const Shape shape = checked_shape(origin_, name, to_integers(*parts[1], name));
  Cursor bytes = cursor_on(*parts[2], origin_);
  Tensor values = read_array(bytes, name, parts[0]->text, shape, object.integer != 0);
  if (bytes.left() != 0) origin_.refuse("{} has more bytes than its shape {} takes", quote(name), shape);
  if (parts.size() == 3) return values;
  const Shape order = checked_shape(origin_, name, to_integers(*parts[3], name));
  if (!std::ranges::is_permutation(order, dim_order(values)))
    origin_.refuse("{} has {} as the order of its {} dimensions", quote(name), order, shape.size());
  return in_format(view::permute(values, order), MemoryFormat::contiguous);
}

}  // namespace wick::io
