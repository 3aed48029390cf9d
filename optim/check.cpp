#include "wick/optim/check.h"

namespace wick::optim {
namespace {

constexpr std::string_view op = "load_state_dict";

}  // namespace

StateReader::StateReader(std::string_view owner, const StateDict& state) : owner_(owner), state_(state) {}

Tensor StateReader::take(const std::string& key, const Shape& shape) {
  if (!contains(key)) fail(op, "the state has no \"{}\", which this {} needs", key, owner_);
  const Tensor& tensor = state_.at(key);
  if (tensor.shape() != shape)
    fail(op, "\"{}\" is {}, but this {} needs {}", key, tensor.shape(), owner_, shape);
  taken_.set(key, tensor);
  return tensor;
}

Tensor StateReader::take_floating(const std::string& key, const Shape& shape) {
  Tensor tensor = take(key, shape);
  check_floating(op, {key, tensor});
  return tensor;
}

int64_t StateReader::take_count(const std::string& key) {
  const Tensor tensor = take(key, {});
  if (tensor.dtype() != DType::int64) fail(op, "\"{}\" is {}, but must be int64", key, tensor.dtype());
  const auto count = tensor.item<int64_t>();
  if (count < 0) fail(op, "\"{}\" is {}, but must not be negative", key, count);
  return count;
}

std::vector<int64_t> StateReader::take_integers(const std::string& key) {
  const Tensor tensor = take(key, {contains(key) ? state_.at(key).numel() : 0});
  if (tensor.dtype() != DType::int64) fail(op, "\"{}\" is {}, but must be int64", key, tensor.dtype());
  return tensor.to_vector<int64_t>();
}

std::vector<double> StateReader::take_reals(const std::string& key) {
  return take_floating(key, {contains(key) ? state_.at(key).numel() : 0}).to_vector<double>();
}

void StateReader::check_all_taken() const {
  for (const auto& [key, tensor] : state_) {
    if (!taken_.contains(key)) fail(op, "the state has \"{}\", for which this {} has no place", key, owner_);
  }
}

}  // namespace wick::optim
