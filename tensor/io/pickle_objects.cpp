#include "wick/tensor/io/pickle_objects.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "wick/base/utf8.h"
#include "wick/tensor/io/stored_type.h"

namespace wick::io {
namespace {

using Kind = Object::Kind;

/// The globals whose results are rebuilt, as Python 3 and NumPy 2 spell them.
constexpr auto known_globals = std::to_array<std::string_view>({
    "_codecs.encode",
    "builtins.bytearray",
    "builtins.bytes",
    "builtins.complex",
    "builtins.frozenset",
    "builtins.set",
    "collections.Counter",
    "collections.OrderedDict",
    "collections.defaultdict",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.dtype",
    "torch.Size",
    "torch.Tensor",
    "torch._tensor._rebuild_from_type_v2",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_tensor_v3",
    "torch.autograd.variable.Variable",
    "torch.device",
    "torch.nn.parameter.Parameter",
});

std::string current_name(const std::string& module) {
  if (module == "__builtin__") return "builtins";
  if (module == "torch.cuda") return "torch";
  return module.starts_with("numpy.core.") ? "numpy._" + module.substr(6) : module;
}

/// The likes of torch.FloatTensor are known too.
bool is_known(std::string_view name) {
  constexpr std::string_view prefix = "torch.";
  constexpr std::string_view suffix = "Tensor";
  if (std::ranges::find(known_globals, name) != known_globals.end()) return true;
  if (!name.starts_with(prefix) || !name.ends_with(suffix)) return false;
  name.remove_prefix(prefix.size());
  name.remove_suffix(suffix.size());
  return find_type(&StoredType::torch_storage, name) != nullptr;
}

/// Python 3 writes bytes under protocol 2 as the text that has them as its code points.
std::string to_latin1(const Cursor& source, std::string_view utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  while (!utf8.empty()) {
    const std::optional<char32_t> code = take_character(utf8);
    if (!code || *code > 0xff) source.refuse("its pickle has bytes that are not Latin-1");
    bytes += static_cast<char>(*code);
  }
  return bytes;
}

}  // namespace

Cursor cursor_on(const Object& text, const Cursor& origin) {
  return origin.derived(std::ssize(text.text), [&text](int64_t offset, void* destination, int64_t bytes) {
    std::memcpy(destination, text.text.data() + offset, bytes);
  });
}

Object& ObjectMaker::make(Object object) { return objects_.emplace_back(std::move(object)); }

Object& ObjectMaker::global(const std::string& module, const std::string& name) {
  // Each instance copies the text.
  constexpr size_t longest = 60;
  return make({.kind = Kind::global,
               .text = current_name(module.substr(0, longest)) + '.' + name.substr(0, longest)});
}

Object& ObjectMaker::call(const Object& function, const Object& arguments) {
  // PyTorch's stream refers to a module's class as ("module", class, file, source).
  if (function.kind == Kind::reference)
    return make({.kind = Kind::opaque, .text = item(*function.items[0], 1, Kind::global).text});
  if ((function.kind != Kind::global && function.kind != Kind::opaque) || arguments.kind != Kind::sequence)
    source_.refuse("its pickle calls something that is not a function");
  if (!is_known(function.text)) {
    const bool is_tensor = function.text.starts_with("torch._utils._rebuild_");
    return make({.kind = is_tensor ? Kind::sealed : Kind::opaque, .text = function.text});
  }
  if (function.text.starts_with("numpy.")) return call_numpy(function.text, arguments);
  if (function.text.starts_with("torch.")) return call_torch(function.text, arguments);
  return call_python(function.text, arguments);
}

Object& ObjectMaker::call_python(std::string_view name, const Object& arguments) {
  if (name == "collections.OrderedDict") {
    Object& dict = make({.kind = Kind::dict});
    if (arguments.items.empty()) return dict;
    // Python 2 passes the pairs.
    const Object& pairs = item(arguments, 0, Kind::sequence);
    count_copy(pairs.items.size());
    for (const Object* pair : pairs.items)
      dict.items.insert(dict.items.end(), {&item(*pair, 0), &item(*pair, 1)});
    return dict;
  }
  if (name == "collections.defaultdict") return make({.kind = Kind::dict});
  if (name == "collections.Counter") return item(arguments, 0, Kind::dict);
  if (name != "_codecs.encode" && !name.starts_with("builtins.byte")) return make({.kind = Kind::other});

  if (arguments.items.empty()) return make({.kind = Kind::text});
  Object& text = item(arguments, 0, Kind::text);
  if (arguments.items.size() == 1) return text;
  const std::string& encoding = item(arguments, 1, Kind::text).text;
  if (encoding != "latin1" && encoding != "latin-1")
    source_.refuse("its pickle has bytes in the encoding {}, not Latin-1", quote(encoding));
  count_copy(text.text.size());
  return make({.kind = Kind::text, .text = to_latin1(source_, text.text)});
}

Object& ObjectMaker::call_numpy(std::string_view name, const Object& arguments) {
  if (name == "numpy.dtype") {
    const std::string& code = item(arguments, 0, Kind::text).text;
    return make({.kind = Kind::numpy_type, .text = '=' + code.substr(0, 32)});
  }
  if (name.ends_with("._reconstruct")) return make({.kind = Kind::array});
  if (name.ends_with("._frombuffer")) {
    Object& array = make({.kind = Kind::array,
                          .integer = item(arguments, 3, Kind::text).text == "F",
                          .items = {&item(arguments, 1), &item(arguments, 2), &item(arguments, 0)}});
    if (item(arguments, 3).text == "K") array.items.push_back(&item(arguments, 4));
    return array;
  }

  const std::string& type = item(arguments, 0, Kind::numpy_type).text;
  if (find_type(&StoredType::numpy, type.substr(1)) == nullptr) return make({.kind = Kind::other});
  Cursor bytes = cursor_on(item(arguments, 1, Kind::text), source_);
  const Tensor value = read_array(bytes, "scalar", type, {}, false);
  return is_floating(value.dtype()) ? make({.kind = Kind::real, .real = value.item()})
                                    : make({.kind = Kind::integer, .integer = value.item<int64_t>()});
}

Object& ObjectMaker::call_torch(std::string_view name, const Object& arguments) {
  if (name == "torch.Size") return item(arguments, 0, Kind::sequence);
  if (name == "torch.device") return make({.kind = Kind::other});
  if (name.ends_with("._rebuild_from_type_v2")) {
    // PyTorch writes this for a tensor with attributes of its own.
    const Object& rebuild = item(arguments, 0, Kind::global);
    if (!rebuild.text.starts_with("torch._utils.")) source_.refuse("its pickle has a malformed tensor");
    return call(rebuild, item(arguments, 2, Kind::sequence));
  }
  if (name.starts_with("torch._utils._rebuild_tensor")) {
    Object& tensor = make({.kind = Kind::tensor});
    for (size_t i = 0; i < 4; ++i) tensor.items.push_back(&item(arguments, i));
    const bool has_dtype = name.ends_with("_v3");
    if (has_dtype) tensor.items.push_back(&item(arguments, 6));
    const size_t flags = has_dtype ? 7 : 6;
    if (arguments.items.size() > flags && !arguments.items[flags]->items.empty())
      source_.refuse("it has a lazily negated or conjugated tensor; save its clone()");
    return tensor;
  }
  // The rest are tensors' classes and parameters. Before version 0.4, PyTorch made them empty, and build()
  // fills them.
  return make(arguments.items.empty() ? Object{.kind = Kind::tensor} : wrapped_tensor(item(arguments, 0)));
}

void ObjectMaker::build(Object& target, const Object& state) {
  switch (target.kind) {
    case Kind::dict:  // The versions of a state's modules, or a subclass's attributes.
    case Kind::sequence:
    case Kind::sealed: return;
    case Kind::opaque:
      count_copy(state.items.size() / 16);
      if (state.find("_parameters") != nullptr) target.kind = Kind::sealed;
      return;
    case Kind::numpy_type: target.text[0] = item(state, 1, Kind::text).text == ">" ? '>' : '<'; return;
    case Kind::array:
      target.integer = item(state, 3, Kind::integer).integer;
      target.items = {&item(state, 2), &item(state, 1), &item(state, 4)};
      return;
    case Kind::tensor:
      if (state.items.size() == 4) {
        target.items = state.items;
      } else if (state.items.size() == 5) {
        target = wrapped_tensor(item(state, 0));
      }
      return;
    default: source_.refuse("its pickle sets the state of an object that has none");
  }
}

Object ObjectMaker::wrapped_tensor(const Object& data) const {
  if (data.kind != Kind::tensor && data.kind != Kind::reference && data.kind != Kind::sealed)
    source_.refuse("its pickle has a parameter without a tensor");
  return data;
}

Object& ObjectMaker::item(const Object& sequence, size_t index) const {
  if (sequence.kind != Kind::sequence || index >= sequence.items.size())
    source_.refuse("its pickle has a record with too few parts");
  return *sequence.items[index];
}

Object& ObjectMaker::item(const Object& sequence, size_t index, Kind kind) const {
  Object& found = item(sequence, index);
  if (found.kind != kind) source_.refuse("its pickle has a record with a part of the wrong type");
  return found;
}

void ObjectMaker::count_copy(size_t size) {
  copied_ += static_cast<int64_t>(size);
  if (copied_ > 2 * (size_ - source_.left()))
    source_.refuse("its pickle repeats its own parts to grow far beyond its size");
}

}  // namespace wick::io
