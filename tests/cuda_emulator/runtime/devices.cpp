// The runtime's calls that choose and describe a device. Each one is an H100.
#include <cstdio>

#include "tests/cuda_emulator/state.h"

using namespace emulator;

namespace {

cudaDeviceProp properties(int device) {
  check_device(device);
  cudaDeviceProp card{};
  std::snprintf(card.name, sizeof card.name, "Emulated NVIDIA H100");
  card.major = 9;
  card.minor = 0;
  card.multiProcessorCount = state().settings.multiprocessors;
  card.totalGlobalMem = state().settings.capacity;
  card.warpSize = 32;
  card.maxThreadsPerBlock = 1024;
  card.maxThreadsPerMultiProcessor = 2048;
  card.sharedMemPerBlock = 49152;
  card.l2CacheSize = 52428800;
  card.unifiedAddressing = 1;
  card.canMapHostMemory = 1;
  card.pciBusID = device + 1;
  return card;
}

int attribute_of(const cudaDeviceProp& card, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return card.major;
    case cudaDevAttrComputeCapabilityMinor: return card.minor;
    case cudaDevAttrMultiProcessorCount: return card.multiProcessorCount;
    default: refuse(cudaErrorNotSupported, "attribute {} is not emulated", static_cast<int>(attribute));
  }
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  // Like the real call, this leaves the count unwritten when it fails.
  return query_call(__func__, [&] { *count = state().settings.devices; });
}

cudaError_t cudaSetDevice(int device) {
  return query_call(__func__, [&] {
    check_device(device);
    current_device() = device;
    state().contexts.insert(device);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return query_call(__func__, [&] { *prop = properties(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return query_call(__func__, [&] { *value = attribute_of(properties(device), attr); });
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = settings().driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}
