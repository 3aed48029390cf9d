// Counting where cores would idle, on a machine that lacks them. bench/parallelism.py reads the trace.
#pragma once

#include "wick/base/trace.h"

namespace wick::cpu {

/// The value of WICK_SIMULATED_CORES, or 0. Kernels then cut their work for so many threads, but one thread
/// takes the parts of each loop in turn, within a span that says how many they were.
int simulated_cores();

/// Marks the work of a library that starts its own threads, whose parts cannot be counted.
inline trace::Span library_span() { return trace::Span(simulated_cores() > 0 ? "library" : ""); }

}  // namespace wick::cpu
