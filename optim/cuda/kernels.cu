// The optimisers on a GPU: one launch for a whole group. The table of tensors travels as the kernel's
// argument, so nothing is uploaded and a graph can hold it.
#include "wick/optim/kernels.h"
#include "wick/tensor/cuda/pack.cuh"

namespace wick::optim::detail {
namespace {

using cuda::block_threads;

constexpr int lanes = 4;
/// Elements that one block updates.
constexpr int64_t chunk = int64_t{4} * lanes * block_threads;

struct Entry {
  void* param;
  const void* grad;
  float* moments[2];
  /// A bfloat16 parameter's remainder, or a float32 one's rounded copy if it has one. They share a field so
  /// that the largest models' tables fit.
  void* companion;
  unsigned long long* step;
  int64_t count;
  unsigned first_block;
  bool is_bfloat16;
};

template <int capacity>
struct Table {
  /// The last entry whose blocks start at or before this one.
  __device__ const Entry& mine() const {
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (entries[middle].first_block <= blockIdx.x ? low : high) = middle;
    }
    return entries[low];
  }

  int size;
  Entry entries[capacity];
};

/// Small groups get a small argument, which launches sooner. The large one fills CUDA's limit of 32 KiB.
constexpr int small_table = 64;
constexpr int large_table = 511;

/// An empty tensor still gets a block, to count its step.
WICK_HOST_DEVICE int64_t blocks_for(int64_t count) { return count == 0 ? 1 : ceil_div(count, chunk); }

/// Reads the step count for this block, and advances it once all of the entry's blocks have read it. The
/// blocks are counted in its upper bits, which the last one clears, so none waits for another.
__device__ int64_t take_step(const Entry& entry) {
  constexpr unsigned long long reader = 1ULL << 40U;
  const unsigned long long before = atomicAdd(entry.step, reader);
  const auto blocks = static_cast<unsigned long long>(blocks_for(entry.count));
  if (before / reader == blocks - 1) atomicAdd(entry.step, 1 - blocks * reader);
  return static_cast<int64_t>(before % reader);
}

/// `entry` is a copy: through a reference into the table, nvcc splits the stores into single elements.
template <class T, int moment_count, class Update>
__device__ __forceinline__ void update_chunk(const Entry entry, const Update& update) {
  const int64_t begin = (blockIdx.x - entry.first_block) * chunk;
  for (int64_t first = begin + int64_t{lanes} * threadIdx.x; first < begin + chunk && first < entry.count;
       first += int64_t{lanes} * block_threads) {
    float param[lanes];
    float grad[lanes];
    float moments[2][lanes];
    float remainder[lanes];
    cuda::load(static_cast<const T*>(entry.param), first, entry.count, param);
    cuda::load(static_cast<const T*>(entry.grad), first, entry.count, grad);
    if constexpr (std::is_same_v<T, BFloat16>)
      cuda::load(static_cast<const float*>(entry.companion), first, entry.count, remainder);
#pragma unroll
    for (int m = 0; m < moment_count; ++m) cuda::load(entry.moments[m], first, entry.count, moments[m]);
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      if constexpr (std::is_same_v<T, BFloat16>) param[i] = unrounded(param[i], remainder[i]);
      if constexpr (moment_count == 0) param[i] = update(param[i], grad[i]);
      if constexpr (moment_count == 1) param[i] = update(param[i], grad[i], moments[0][i]);
      if constexpr (moment_count == 2) param[i] = update(param[i], grad[i], moments[0][i], moments[1][i]);
      remainder[i] = param[i] - convert<T>(param[i]);
    }
    if constexpr (std::is_same_v<T, BFloat16>) {
      cuda::store(static_cast<float*>(entry.companion), first, entry.count, remainder);
    } else if (entry.companion != nullptr) {
      cuda::store(static_cast<BFloat16*>(entry.companion), first, entry.count, param);
    }
    cuda::store(static_cast<T*>(entry.param), first, entry.count, param);
#pragma unroll
    for (int m = 0; m < moment_count; ++m) cuda::store(entry.moments[m], first, entry.count, moments[m]);
  }
}

/// One thread works out the coefficients, which take float64 powers, and shares them.
template <int moment_count, class Update>
__device__ __forceinline__ void update_block(const Entry& entry, const Hyperparameters& settings) {
  __shared__ cuda::Pack<float, 8> shared;
  static_assert(sizeof(Update) <= sizeof shared);
  if (threadIdx.x == 0) new (&shared) Update(settings, moment_count > 0 ? take_step(entry) : 0);
  __syncthreads();
  const Update update = *reinterpret_cast<const Update*>(&shared);
  if (entry.is_bfloat16) return update_chunk<BFloat16, moment_count>(entry, update);
  update_chunk<float, moment_count>(entry, update);
}

template <int capacity>
__global__ void sgd_kernel(const __grid_constant__ Table<capacity> table, const Hyperparameters* settings) {
  const Entry& entry = table.mine();
  if (settings->momentum == 0 || entry.step == nullptr)
    return update_block<0, SgdUpdate<float>>(entry, *settings);
  update_block<1, SgdUpdate<float>>(entry, *settings);
}

template <int capacity>
__global__ void adam_kernel(const __grid_constant__ Table<capacity> table, const Hyperparameters* settings) {
  update_block<2, AdamUpdate<float>>(table.mine(), *settings);
}

template <int capacity>
void launch_tables(const char* name, void (*kernel)(Table<capacity>, const Hyperparameters*),
                   std::span<const Slot> slots, const Tensor& settings) {
  while (!slots.empty()) {
    Table<capacity> table{};
    unsigned blocks = 0;
    for (; table.size < capacity && !slots.empty(); slots = slots.subspan(1)) {
      const auto& [param, grad, state, rounded] = slots.front();
      const bool is_bfloat16 = param.dtype() == DType::bfloat16;
      table.entries[table.size++] = {borrow_address(param),
                                     borrow_address(grad),
                                     {elements<float>(state.moments[0]), elements<float>(state.moments[1])},
                                     elements<void>(is_bfloat16 ? state.remainder : rounded),
                                     elements<unsigned long long>(state.step),
                                     param.numel(),
                                     blocks,
                                     is_bfloat16};
      blocks += static_cast<unsigned>(blocks_for(param.numel()));
    }
    cuda::launch_grid(name, settings.device(), dim3(blocks), kernel, table,
                      elements<Hyperparameters>(settings));
  }
}

struct CudaKernels final : OptimKernels {
  void sgd(std::span<const Slot> slots, const Tensor& settings) const override {
    if (slots.size() <= small_table) return launch_tables("sgd", sgd_kernel<small_table>, slots, settings);
    launch_tables("sgd", sgd_kernel<large_table>, slots, settings);
  }

  void adam(std::span<const Slot> slots, const Tensor& settings) const override {
    if (slots.size() <= small_table) return launch_tables("adam", adam_kernel<small_table>, slots, settings);
    launch_tables("adam", adam_kernel<large_table>, slots, settings);
  }
};

}  // namespace

const OptimKernels& OptimKernels::cuda() { return instance<CudaKernels>; }

}  // namespace wick::optim::detail
