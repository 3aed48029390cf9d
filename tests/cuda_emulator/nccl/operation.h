// One NCCL call: the checks of its arguments, and its maths.
#pragma once

#include <nccl.h>

#include <string>
#include <vector>

#include "tests/cuda_emulator/runtime/allocation.h"

namespace emulator::nccl {

enum class Kind : uint8_t { all_reduce, reduce_scatter, all_gather, broadcast, send, recv };

struct Operation {
  Kind kind;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  /// The root of a broadcast, or the other end of a send or receive.
  int peer = 0;
  bool is_captured = false;

  bool is_collective() const { return kind != Kind::send && kind != Kind::recv; }
  /// What the ranks must agree on, as in "ncclAllReduce (sum) of 4 float32".
  std::string signature() const;

  /// Refuses bad arguments, and returns the memory that it uses.
  Allocations check(int rank, int size, int device) const;
  /// The bytes that `rank` contributes.
  std::string read(int rank, int size) const;
  /// `parts` are every rank's bytes, or for a send or receive the other end's.
  void write(int rank, const std::vector<std::string>& parts) const;
  /// Leaves what an aborted kernel might.
  void spoil(int size) const;

 private:
  size_t bytes() const;
  size_t input_bytes(int rank, int size) const;
  size_t output_bytes(int size) const;
};

}  // namespace emulator::nccl
