// PyTorch's three containers: a zip archive since 1.6, a stream of pickles before it, and a tar at the start.
#include <algorithm>
#include <map>

#include "wick/fetch/archive.h"
#include "wick/tensor/io/flatten.h"
#include "wick/tensor/io/torch_file.h"
#include "wick/tensor/io/torch_storages.h"

namespace wick::io {
namespace {

using Kind = Object::Kind;
using Members = std::map<std::string, Cursor>;

/// The number that opens the stream, as protocols 0 and 1 write it.
constexpr std::string_view stream_mark = "L119547037146038801333356L";
constexpr int64_t stream_version = 1001;
/// Real keys are counts or addresses.
constexpr size_t longest_key = 100;

/// The parts of PyTorch's records, which may be anything in a damaged file.
struct Records {
  const InputFile& file;

  [[noreturn]] void refuse() const {
    file.refuse("it has a record that PyTorch does not write; fetch it again");
  }

  const Object& part(const Object& record, size_t index) const {
    if (index >= record.items.size()) refuse();
    return *record.items[index];
  }
  int64_t integer(const Object& object) const {
    if (object.kind != Kind::integer) refuse();
    return object.integer;
  }
  const std::string& type(const Object& object) const {
    if (object.kind != Kind::global) refuse();
    return object.text;
  }
  std::string key(const Object& object) const {
    if (object.kind != Kind::text) return std::to_string(integer(object));
    if (object.text.size() > longest_key) refuse();
    return object.text;
  }
};

/// A storage's id is ("storage", type, key, device, size), and in the stream also what part of it is meant.
TorchView view_of(const Records& records, const Pickle& pickle, const Object& tensor,
                  const std::string& name) {
  if (records.part(tensor, 0).kind == Kind::opaque)
    records.file.refuse("its tensors were written by pickle.dump; in Python, write them with torch.save");
  const Object& id = records.part(records.part(tensor, 0), 0);
  TorchView view{.storage = records.key(records.part(id, 2)),
                 .type = records.type(tensor.items.size() > 4 ? *tensor.items[4] : records.part(id, 1)),
                 .offset = records.integer(records.part(tensor, 1)),
                 .sizes = pickle.to_integers(records.part(tensor, 2), name),
                 .strides = pickle.to_integers(records.part(tensor, 3), name)};
  if (id.items.size() > 5 && id.items[5]->kind != Kind::none)
    view.storage_start = records.integer(records.part(*id.items[5], 1));
  return view;
}

StateDict read_state(const InputFile& file, const Pickle& pickle, TorchStorages& storages,
                     Selection selection) {
  const auto view = [&](const Object& tensor, const std::string& name) {
    return view_of({file}, pickle, tensor, name);
  };
  return flatten(file, pickle, {Kind::tensor, view, storages}, std::move(selection));
}

Members members_of(const InputFile& file) {
  Members members;
  for (Archive archive(file); archive.next();)
    members.insert_or_assign(archive.name(), archive.lasting_content());
  return members;
}

StateDict read_zip(const InputFile& file, Selection selection) {
  Members members = members_of(file);
  const auto main = std::ranges::find_if(members, [](const auto& member) {
    return member.first == "data.pkl" || member.first.ends_with("/data.pkl");
  });
  if (main == members.end())
    file.refuse(
        "it is a zip archive, but not one from torch.save or NumPy; unpack it, and load a file from it");
  const std::string folder = main->first.substr(0, main->first.rfind('/') + 1);
  if (members.contains(folder + "constants.pkl"))
    file.refuse("it is a TorchScript program; in Python, save torch.jit.load(path).state_dict()");

  const auto order = members.find(folder + "byteorder");
  const bool is_big = order != members.end() && order->second.text(3) == "big";
  TorchStorages storages(file, is_big ? std::endian::big : std::endian::little);
  const Pickle pickle(main->second);
  const std::string prefix = folder + "data/";
  for (auto& [name, bytes] : members) {
    if (name.starts_with(prefix)) storages.add(name.substr(prefix.size()), std::move(bytes));
  }
  return read_state(file, pickle, storages, std::move(selection));
}

/// The stream is five pickles: a mark, a version, a note on the machine, the object and the storages' keys.
/// The storages follow them.
StateDict read_stream(const InputFile& file, Selection selection) {
  const Records records{file};
  Cursor source(file);
  TorchStorages storages(file);
  const Pickle first(source);
  if (first.root().kind != Kind::other) return read_state(file, first, storages, std::move(selection));

  if (const int64_t version = records.integer(Pickle(source).root()); version != stream_version)
    file.refuse("it has version {} of PyTorch's stream, not {}", version, stream_version);
  const Pickle machine(source);
  const Pickle pickle(source);
  std::unordered_map<std::string, std::string> types;
  for (const Object& object : pickle.objects()) {
    if (object.kind != Kind::reference) continue;
    const Object& id = records.part(object, 0);
    if (records.part(id, 0).text == "module") continue;
    types.emplace(records.key(records.part(id, 2)), records.type(records.part(id, 1)));
  }
  const Pickle keys(source);
  for (const Object* item : keys.root().items) {
    const std::string key = records.key(*item);
    storages.add_counted(key, types[key], source);
  }
  return read_state(file, pickle, storages, std::move(selection));
}

using Views = std::unordered_map<std::string, TorchView>;

/// A count; that many pickles of (key, device, type), each before its storage; and a pickled list of the
/// storages that lie within those, as (key, parent, start, size).
Views read_tar_storages(const Records& records, Cursor source, TorchStorages& storages) {
  Views views;
  for (int64_t left = records.integer(Pickle(source).root()); left > 0; --left) {
    const Pickle entry(source);
    const TorchView whole{records.key(records.part(entry.root(), 0)),
                          records.type(records.part(entry.root(), 2))};
    storages.add_counted(whole.storage, whole.type, source);
    views[whole.storage] = whole;
  }
  const Pickle inner(source);
  for (const Object* entry : inner.root().items) {
    TorchView part = views[records.key(records.part(*entry, 1))];
    part.storage_start = records.integer(records.part(*entry, 2));
    views[records.key(records.part(*entry, 0))] = part;
  }
  return views;
}

/// A count, and that many pickles of (key, storage, type), each before its rank, sizes, strides and offset.
Views read_tar_tensors(const Records& records, Cursor source, Views storages) {
  Views views;
  for (int64_t left = records.integer(Pickle(source).root()); left > 0; --left) {
    const Pickle entry(source);
    TorchView view = storages[records.key(records.part(entry.root(), 1))];
    const auto rank = source.number<int32_t>();
    source.split(4);  // The rank was written as 8 bytes, of which these may be anything.
    for (int32_t d = 0; d < rank; ++d) view.sizes.push_back(source.number<int64_t>());
    for (int32_t d = 0; d < rank; ++d) view.strides.push_back(source.number<int64_t>());
    view.offset = source.number<int64_t>();
    views[records.key(records.part(entry.root(), 0))] = std::move(view);
  }
  return views;
}

StateDict read_tar(const InputFile& file, Selection selection) {
  Members members = members_of(file);
  if (!members.contains("storages") || !members.contains("tensors") || !members.contains("pickle")) {
    file.refuse(
        "it is a tar archive, but not a whole one from torch.save; unpack it, and load a file from it");
  }
  const Records records{file};
  TorchStorages storages(file);
  const Views views = read_tar_tensors(records, members.at("tensors"),
                                       read_tar_storages(records, members.at("storages"), storages));

  const auto find = [&](const Object& reference, const std::string& /*name*/) {
    const auto view = views.find(records.key(records.part(reference, 0)));
    if (view == views.end()) records.refuse();
    return view->second;
  };
  return flatten(file, Pickle(members.at("pickle")), {Kind::reference, find, storages}, std::move(selection));
}

}  // namespace

bool is_torch(const InputFile& file) {
  const std::string start = file.head(stream_mark.size());
  // From protocol 2 on, a pickle opens with its protocol.
  const bool is_pickle = start.starts_with('\x80') && start[1] >= 2 && start[1] < 10;
  return is_pickle || start == stream_mark || is_zip(file) || is_tar(file);
}

StateDict read_torch(const InputFile& file, Selection selection) {
  if (is_zip(file)) return read_zip(file, std::move(selection));
  return is_tar(file) ? read_tar(file, std::move(selection)) : read_stream(file, std::move(selection));
}

}  // namespace wick::io
