// A stand-in for libcuda.so.1. cuDNN compiles its fused kernels while it plans, and finishes a plan only once
// the driver has loaded them. They never run, so this accepts them and does nothing else.

namespace {

constexpr int success = 0;
constexpr int not_supported = 801;

int new_handle(void** handle) {
  static char object;
  *handle = &object;
  return success;
}

}  // namespace

extern "C" {

int cuLibraryLoadData(void** library) { return new_handle(library); }
int cuLibraryGetKernel(void** kernel) { return new_handle(kernel); }
int cuLibraryUnload() { return success; }
int cuDeviceGetCount(int* count) {
  *count = 0;
  return success;
}

// cuDNN wants to find these too.
#define REFUSES(function) \
  int function() { return not_supported; }
REFUSES(cuCtxGetCurrent)
REFUSES(cuCtxGetLimit)
REFUSES(cuCtxPopCurrent)
REFUSES(cuCtxPushCurrent)
REFUSES(cuDeviceGet)
REFUSES(cuDriverGetVersion)
REFUSES(cuGetErrorName)
REFUSES(cuGetErrorString)
REFUSES(cuKernelGetAttribute)
REFUSES(cuKernelSetAttribute)
REFUSES(cuLaunchCooperativeKernel)
REFUSES(cuLaunchKernel)
REFUSES(cuLaunchKernelEx)
REFUSES(cuLibraryLoadFromFile)
REFUSES(cuLinkAddData)
REFUSES(cuLinkComplete)
REFUSES(cuLinkCreate)
REFUSES(cuLinkDestroy)
REFUSES(cuOccupancyMaxPotentialClusterSize)
REFUSES(cuStreamGetCtx)
}
