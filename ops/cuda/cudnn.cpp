#include "wick/ops/cuda/cudnn.h"

#include <array>
#include <cstdio>

#include "wick/tensor/check.h"

namespace wick::cuda {

std::string explain(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return fmt::format("{}{}{}", cudnnGetErrorString(status), detail[0] == '\0' ? "" : ": ", detail.data());
}

void check(cudnnStatus_t status, std::string_view op) {
  if (status != CUDNN_STATUS_SUCCESS) fail(op, "cuDNN reports {}", explain(status));
}

cudnnDataType_t cudnn_type(DType dtype) {
  return dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

Cudnn::Cudnn(const char* name, Device device) : handles_(name, device) {
  const std::thread::id thread = std::this_thread::get_id();
  if (!handles_->contains(thread)) {
    check(cudnnCreate(&handle_), "cudnnCreate");
    handles_->emplace(thread, handle_);
  }
  handle_ = handles_->at(thread);
  check(cudnnSetStream(handle_, handles_.stream()), name);
}

Cudnn::~Cudnn() = default;

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  check(cudnnBackendCreateDescriptor(type, &state_->raw), "cuDNN");
}

Descriptor::State::~State() {
  if (raw == nullptr) return;
  const cudnnStatus_t status = cudnnBackendDestroyDescriptor(raw);
  if (status != CUDNN_STATUS_SUCCESS)
    std::fprintf(stderr, "wick: cudnnBackendDestroyDescriptor: %s\n", cudnnGetErrorString(status));
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Shape& values) {
  return set_array(name, CUDNN_TYPE_INT64, std::span(values.begin(), values.end()));
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& part) {
  depend_on(part);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::finalize() {
  check(try_finalize(), "cuDNN");
  return *this;
}

}  // namespace wick::cuda
