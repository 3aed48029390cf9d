// Intel's matrix units, AMX.
#pragma once

namespace wick::cpu {

/// Whether this CPU multiplies tiles of bfloat16, WICK_CPU_ISA allows it, and Linux lets this process do so.
///
/// The first call asks Linux, for all threads and for good. A signal's frame may then hold 8 KiB of tiles, so
/// sigaltstack() refuses a stack without room for them. If a thread has such a stack already, Linux says no.
bool supports_amx();

}  // namespace wick::cpu
