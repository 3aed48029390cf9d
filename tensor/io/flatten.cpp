#include "wick/tensor/io/flatten.h"

#include <array>

#include "wick/base/utf8.h"
#include "wick/tensor/io/stored_type.h"

namespace wick::io {
namespace {

using Kind = Object::Kind;

/// Where training scripts keep the model, the most telling first.
constexpr auto state_keys = std::to_array<std::string_view>(
    {"state_dict", "model_state_dict", "model_state", "model", "module", "net", "network", "weights"});

class Walker {
 public:
  using Visit = std::function<void(const Object& tensor, const std::string& name)>;

  Walker(const InputFile& file, const Pickle& pickle, const PickledTensors& tensors)
      : file_(file), tensors_(tensors), budget_(256 * pickle.size() + (int64_t{1} << 24)) {}

  void walk(const Object& object, const Visit& visit, const std::string& name = "", int depth = 0) {
    spend(1 + std::ssize(name));
    if (is_tensor(object)) {
      spend(sizeof(Shape) * 4);
      return visit(object, depth == 0 ? lone_name : name);
    }
    if (!is_container(object)) return;
    if (depth == max_pickle_depth)
      file_.refuse("its containers hold themselves, or nest past the limit of {}", max_pickle_depth);

    const size_t step = object.kind == Kind::dict ? 2 : 1;
    spend(std::ssize(object.items));
    for (size_t i = 0; i < object.items.size(); i += step) {
      const Object& value = *object.items[i + step - 1];
      if (!is_tensor(value) && !is_container(value)) continue;
      const std::string part = step == 2 ? key_name(*object.items[i], i / 2) : std::to_string(i);
      walk(value, visit, depth == 0 ? part : name + '.' + part, depth + 1);
    }
  }

  const Object& find_state(const Object& root) {
    const Object* state = &root;
    if (root.kind == Kind::sequence && !root.items.empty() && is_state(root.items[0])) state = root.items[0];
    for (size_t i = 0; i < state_keys.size();) {
      const Object* inner = state->find(state_keys[i++]);
      if (!is_state(inner)) continue;
      state = inner;
      i = 0;
    }
    return *state;
  }

  /// Containers that share their parts can spell out far more than the pickle holds.
  void spend(int64_t bytes) {
    budget_ -= bytes;
    if (budget_ < 0) file_.refuse("its pickle repeats its own parts to grow far beyond its size");
  }

 private:
  static bool is_container(const Object& object) {
    return object.kind == Kind::dict || object.kind == Kind::sequence;
  }

  static std::string key_name(const Object& key, size_t position) {
    if (key.kind == Kind::text) return key.text;
    return key.kind == Kind::integer ? std::to_string(key.integer) : std::to_string(position);
  }

  /// A sealed object counts, so that its weights are never left out unnoticed.
  bool is_tensor(const Object& object) const {
    return object.kind == Kind::array || object.kind == Kind::sealed || object.kind == tensors_.kind;
  }

  /// A state must hold a tensor, since "model" may also name an architecture or hold its settings.
  bool is_state(const Object* object) {
    if (object == nullptr || object->kind != Kind::dict) return false;
    bool has_tensor = false;
    walk(*object, [&](const Object&, const std::string&) { has_tensor = true; });
    return has_tensor;
  }

  const InputFile& file_;
  const PickledTensors& tensors_;
  int64_t budget_;
};

[[noreturn]] void refuse_object(const InputFile& file, std::string_view subject, const Object& object) {
  file.refuse(
      "{} needs {}, but Wick runs no Python code; if you trust the file, load it in Python and save dense "
      "tensors, such as model.state_dict()",
      subject, quote(object.text));
}

/// The part of the pickle from which names count. A key may also start within the model's state.
const Object& find_top(Walker& walker, const Object& root, const Selection& selection) {
  if (!selection.has_key()) return walker.find_state(root);
  const auto has_the_key = [&](const Object& top) {
    bool is_found = false;
    walker.walk(top, [&](const Object&, const std::string& name) {
      is_found = is_found || selection.is_under_key(name);
    });
    return is_found;
  };
  if (has_the_key(root)) return root;
  const Object& state = walker.find_state(root);
  return has_the_key(state) ? state : root;
}

}  // namespace

StateDict flatten(const InputFile& file, const Pickle& pickle, const PickledTensors& tensors,
                  Selection selection) {
  Walker walker(file, pickle, tensors);
  const Object& root = pickle.root();
  if (root.kind == Kind::opaque || root.kind == Kind::sealed) refuse_object(file, "it", root);
  walker.walk(find_top(walker, root, selection), [&](const Object& object, const std::string& name) {
    const auto read = [&] {
      if (object.kind == Kind::sealed) refuse_object(file, quote(name), object);
      if (object.kind != Kind::array) return tensors.storages.tensor(tensors.view_of(object, name), name);
      Tensor copy = pickle.to_tensor(object, name);
      walker.spend(copy.numel() * element_size(copy.dtype()));
      return copy;
    };
    const auto form = [&]() -> StoredForm {
      if (object.kind == Kind::sealed) return {printable(object.text), {}};
      if (object.kind != Kind::array) return tensors.storages.form(tensors.view_of(object, name), name);
      // Only an array of the plain kind, with type, shape and bytes, tells its shape without being read.
      const std::vector<Object*>& parts = object.items;
      const Shape shape = parts.size() == 3
                              ? checked_shape(Cursor(file), name, pickle.to_integers(*parts[1], name))
                              : read().shape();
      return {name_of_numpy_type(parts[0]->text), shape};
    };
    selection.offer(name, read, form);
  });
  return selection.finish(file);
}

}  // namespace wick::io
