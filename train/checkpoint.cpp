#include <algorithm>
#include <set>

#include "wick/tensor/checksum.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/tensor/io/safetensors.h"
#include "wick/train/checkpoint/reading.h"

namespace wick::training {
namespace {

constexpr const char* op = "checkpoint";
constexpr int64_t format_version = 2;
// Like the version's key, it has no dot, so it cannot be a part's.
constexpr const char* checksum_key = "crc32";

/// The sum goes by name, so a tool that reorders the file does no harm.
int64_t checksum_of(const StateDict& state) {
  std::vector<StateDict::Entry> entries(state.begin(), state.end());
  std::ranges::sort(entries, {}, &StateDict::Entry::first);
  uint32_t sum = 0;
  for (const auto& [name, tensor] : entries)
    sum =
        checksum(tensor, io::crc32_of(fmt::format("{} {} {}\n", name, tensor.dtype(), tensor.shape()), sum));
  return sum;
}

bool is_number(const StateDict& state, const std::string& key) {
  return state.contains(key) && state.at(key).dtype() == DType::int64 && state.at(key).numel() == 1;
}

void load_tensor(Tensor& tensor, const Tensor& saved) {
  if (!tensor.defined()) {
    tensor = saved;
    return;
  }
  if (saved.shape() != tensor.shape() || saved.dtype() != tensor.dtype()) {
    throw Error(fmt::format("it is {} {}, but the tensor is {} {}", saved.dtype(), saved.shape(),
                            tensor.dtype(), tensor.shape()));
  }
  const NoGrad no_grad;
  tensor.copy_(saved);
}

}  // namespace

CheckpointPart::CheckpointPart(std::string name, Tensor& tensor)
    : name_(std::move(name)),
      save_([&tensor] { return tensor.defined() ? StateDict{{"value", tensor}} : StateDict(); }),
      load_([&tensor](const StateDict& state) { load_tensor(tensor, state.at("value")); }) {}

StateDict CheckpointPart::state_of(Scalar number) { return {{"value", full({}, number, {number.dtype()})}}; }

void check_part_names(const std::vector<CheckpointPart>& parts) {
  std::set<std::string> names;
  for (const CheckpointPart& part : parts) {
    if (part.name().empty() || part.name().find('.') != std::string::npos)
      fail(op, "a part is called \"{}\", but needs a name without dots", part.name());
    if (!names.insert(part.name()).second) fail(op, "two parts are called \"{}\"", part.name());
  }
}

void save_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path) {
  check_part_names(parts);
  StateDict state{{io::checkpoint_version_key, full({}, format_version)}};
  for (const CheckpointPart& part : parts) {
    for (const auto& [name, tensor] : part.state_dict())
      state.set(part.name() + "." + name, tensor.detach().to(Device::cpu()).contiguous());
  }
  state.set(checksum_key, full({}, checksum_of(state)));
  io::AtomicFile file(op, path);
  io::write_safetensors(state, file);
  file.commit();
}

StateDict read_checkpoint(const std::filesystem::path& path) {
  const io::InputFile file(op, path);
  if (!io::is_safetensors(file)) file.refuse_format("a checkpoint of Wick's");
  StateDict state = io::read_safetensors(file);
  if (!is_number(state, io::checkpoint_version_key) || !is_number(state, checksum_key))
    file.refuse("it holds tensors, but is no checkpoint; to start from weights, use --init or load()");
  if (const auto version = state.at(io::checkpoint_version_key).item<int64_t>();
      version < 1 || version > format_version) {
    file.refuse("it has format version {}, but this Wick reads up to version {}; use a newer Wick", version,
                format_version);
  }
  const auto stored = state.at(checksum_key).item<int64_t>();
  state.erase(checksum_key);
  if (checksum_of(state) != stored)
    file.refuse("its checksum does not match, so it is damaged; restore a copy");
  return state;
}

StateDict part_of(const StateDict& checkpoint, const std::string& part) {
  StateDict state;
  const std::string prefix = part + ".";
  for (const auto& [name, tensor] : checkpoint) {
    if (name.starts_with(prefix)) state.set(name.substr(prefix.size()), tensor);
  }
  return state;
}

void load_parts(const std::vector<CheckpointPart>& parts, const StateDict& checkpoint,
                const std::filesystem::path& path) {
  for (const CheckpointPart& part : parts) {
    const StateDict state = part_of(checkpoint, part.name());
    if (state.empty() && part.state_dict().empty()) continue;
    if (state.empty()) fail(op, "{}: it has no part called \"{}\"", path.string(), part.name());
    try {
      part.load_state_dict(state);
    } catch (const Error& error) {
      fail(op, "{}: its part \"{}\" does not fit: {}", path.string(), part.name(), error.what());
    }
  }
}

void load_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path) {
  load_parts(parts, read_checkpoint(path), path);
}

}  // namespace wick::training
