// Stands in for the driver and CUPTI around bench/kernel_log.cpp. The records have the newest layouts in
// CUPTI's header, and arrive only when the library flushes them.
#include <cupti.h>

#include <cstring>
#include <set>

#if CUDA_VERSION >= 13000
using Kernel = CUpti_ActivityKernel10;
using Copy = CUpti_ActivityMemcpy6;
#else
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
#endif

namespace {

constexpr size_t record_bytes = 512;

CUpti_BuffersCallbackRequestFunc request = nullptr;
CUpti_BuffersCallbackCompleteFunc complete = nullptr;
std::set<CUpti_ActivityKind> enabled;

template <class Record>
void append(Record record, CUpti_ActivityKind kind, uint8_t* buffer, size_t& filled) {
  if (!enabled.contains(kind)) return;
  record.kind = kind;
  record.start = filled / record_bytes * 10 + 10;
  record.end = record.start + 5;
  std::memcpy(buffer + filled, &record, sizeof record);
  filled += record_bytes;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int InitializeInjection();

CUptiResult cuptiGetResultString(CUptiResult, const char**) { return CUPTI_ERROR_INVALID_PARAMETER; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  request = funcBufferRequested;
  complete = funcBufferCompleted;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  enabled.insert(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + record_bytes;
  if (next >= buffer + validBufferSizeBytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer = nullptr;
  size_t size = 0;
  size_t most_records = 0;
  size_t filled = 0;
  request(&buffer, &size, &most_records);
  for (const char* name : {"_ZN4wick10sgd_kernelEPf", "sm90_xmma_fprop"}) {
    Kernel kernel{};
    kernel.name = name;
    append(kernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, buffer, filled);
  }
  append(Copy{}, CUPTI_ACTIVITY_KIND_MEMCPY, buffer, filled);
  append(CUpti_ActivityMemset4{}, CUPTI_ACTIVITY_KIND_MEMSET, buffer, filled);
  complete(nullptr, 0, buffer, size, filled);
  return CUPTI_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)

int main() { return InitializeInjection() == 1 ? 0 : 1; }
