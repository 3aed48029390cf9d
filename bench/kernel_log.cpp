// A library that CUDA's driver loads into any program when CUDA_INJECTION64_PATH names it. It has CUPTI time
// each kernel, copy and fill, and writes their starts and ends, in nanoseconds, and their names to the file
// WICK_KERNEL_LOG.
#include <cupti.h>
#include <cxxabi.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

constexpr size_t buffer_bytes = 8 << 20;

/// It is never closed, since records arrive until the process ends.
std::FILE* log_file = nullptr;

/// Later versions of a record only add fields at its end.
template <class Record>
void write_line(const CUpti_Activity* activity, const char* name) {
  const auto* record = reinterpret_cast<const Record*>(activity);
  std::fprintf(log_file, "%" PRIu64 "\t%" PRIu64 "\t%s\n", record->start, record->end, name);
}

void write_kernel(const CUpti_Activity* activity) {
  const char* symbol = reinterpret_cast<const CUpti_ActivityKernel9*>(activity)->name;
  if (symbol == nullptr) symbol = "unnamed";
  char* name = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  write_line<CUpti_ActivityKernel9>(activity, name != nullptr ? name : symbol);
  std::free(name);
}

void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(buffer_bytes));
  *size = buffer_bytes;
  *most_records = 0;
}

void CUPTIAPI read_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  CUpti_Activity* activity = nullptr;
  while (cuptiActivityGetNextRecord(buffer, filled, &activity) == CUPTI_SUCCESS) {
    if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) write_kernel(activity);
    if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY) write_line<CUpti_ActivityMemcpy5>(activity, "Memcpy");
    if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET) write_line<CUpti_ActivityMemset4>(activity, "Memset");
  }
  std::free(buffer);
  std::fflush(log_file);
}

bool succeeded(CUptiResult status) {
  if (status == CUPTI_SUCCESS) return true;
  const char* text = "an unknown error";
  cuptiGetResultString(status, &text);
  std::fprintf(stderr, "wick-kernel-log: %s\n", text);
  return false;
}

}  // namespace

/// The driver calls it as it starts. It returns 1 for success.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  const char* path = std::getenv("WICK_KERNEL_LOG");
  log_file = path != nullptr ? std::fopen(path, "w") : nullptr;
  if (log_file == nullptr) {
    std::fputs("wick-kernel-log: WICK_KERNEL_LOG must name a file that can be written\n", stderr);
    return 0;
  }
  if (!succeeded(cuptiActivityRegisterCallbacks(lend_buffer, read_buffer))) return 0;
  for (const CUpti_ActivityKind kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET}) {
    if (!succeeded(cuptiActivityEnable(kind))) return 0;
  }
  std::atexit([] { succeeded(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)); });
  return 1;
}
