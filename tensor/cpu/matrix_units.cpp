#include "wick/tensor/cpu/matrix_units.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "wick/base/text.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::cpu {
namespace {

bool obtain_tiles() {
#ifdef __x86_64__
  constexpr unsigned amx_bf16_and_tile = 1U << 22 | 1U << 24;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  if ((edx & amx_bf16_and_tile) != amx_bf16_and_tile) return false;

  // XCR0 has a bit for each state that the system saves. The tiles' configuration comes before their data.
  constexpr long tile_data = 18;
  constexpr unsigned tile_states = 3U << (tile_data - 1);
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  if ((eax & tile_states) != tile_states) return false;

  // This is ARCH_REQ_XCOMP_PERM, which headers before Linux 5.16 lack.
  constexpr long request_permission = 0x1023;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace

bool supports_amx() {
  static const bool is_supported =
      supports(Feature::avx512_bf16) && io::environment("WICK_CPU_ISA") != "avx512" && obtain_tiles();
  return is_supported;
}

}  // namespace wick::cpu
