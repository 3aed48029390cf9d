// The optimisers on a GPU: one launch for all of the tensors. The table of tensors travels as the kernel's
// argument, so nothing is uploaded and a graph can hold it.
#include "wick/optim/kernels.h"
#include "wick/tensor/cuda/pack.cuh"
#include "wick/tensor/rounded_copy.h"

namespace wick::optim::detail {
namespace {

using cuda::block_threads;

constexpr int lanes = 4;
/// Elements that one block updates.
constexpr int64_t chunk = int64_t{4} * lanes * block_threads;

template <int most_moments>
struct Entry {
  void* param;
  const void* grad;
  float* moments[most_moments];
  /// A bfloat16 parameter's remainder, or a float32 one's rounded copy if it has one. They share a field so
  /// that the largest models' tables fit.
  void* companion;
  unsigned long long* step;
  int64_t count;
  unsigned first_block;
  unsigned group : 31;
  unsigned is_bfloat16 : 1;
};

struct AverageEntry {
  void* average;
  const void* value;
  /// In bytes, unless the value is floating.
  int64_t count;
  unsigned first_block;
  float weight;
  DType dtype;
};

template <class Row, int capacity>
struct Table {
  /// The last entry whose blocks start at or before this one.
  __device__ const Row& mine() const {
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (entries[middle].first_block <= blockIdx.x ? low : high) = middle;
    }
    return entries[low];
  }

  int size;
  Row entries[capacity];
};

/// A few tensors get a small argument, which launches sooner. The large one fills CUDA's limit, which is 4
/// bytes under 32 KiB, beside the table's size and one address.
constexpr int small_table = 64;
template <class Row>
constexpr int large_table = (32764 - 16) / sizeof(Row);

/// An empty tensor still gets a block, to count its step.
WICK_HOST_DEVICE int64_t blocks_for(int64_t count) { return count == 0 ? 1 : ceil_div(count, chunk); }

/// Reads the step count for this block, and advances it once all of the entry's blocks have read it. The
/// blocks are counted in its upper bits, which the last one clears, so none waits for another.
template <class Row>
__device__ int64_t take_step(const Row& entry) {
  constexpr unsigned long long reader = 1ULL << 40U;
  const unsigned long long before = atomicAdd(entry.step, reader);
  const auto blocks = static_cast<unsigned long long>(blocks_for(entry.count));
  if (before / reader == blocks - 1) atomicAdd(entry.step, 1 - blocks * reader);
  return static_cast<int64_t>(before % reader);
}

/// `entry` is a copy: through a reference into the table, nvcc splits the stores into single elements.
/// Of three moments, the last two may be null, and then count as zero.
template <class T, int moment_count, class Row, class Update>
__device__ __forceinline__ void update_chunk(const Row entry, const Update& update) {
  const auto has_moment = [&](int m) { return moment_count < 3 || entry.moments[m] != nullptr; };
  const int64_t begin = (blockIdx.x - entry.first_block) * chunk;
  for (int64_t first = begin + int64_t{lanes} * threadIdx.x; first < begin + chunk && first < entry.count;
       first += int64_t{lanes} * block_threads) {
    float param[lanes];
    float grad[lanes];
    float moments[3][lanes] = {};
    float remainder[lanes];
    cuda::load(static_cast<const T*>(entry.param), first, entry.count, param);
    cuda::load(static_cast<const T*>(entry.grad), first, entry.count, grad);
    if constexpr (std::is_same_v<T, BFloat16>)
      cuda::load(static_cast<const float*>(entry.companion), first, entry.count, remainder);
#pragma unroll
    for (int m = 0; m < moment_count; ++m) {
      if (has_moment(m)) cuda::load(entry.moments[m], first, entry.count, moments[m]);
    }
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      if constexpr (std::is_same_v<T, BFloat16>) param[i] = unrounded(param[i], remainder[i]);
      if constexpr (moment_count == 0) param[i] = update(param[i], grad[i]);
      if constexpr (moment_count == 1) param[i] = update(param[i], grad[i], moments[0][i]);
      if constexpr (moment_count == 2) param[i] = update(param[i], grad[i], moments[0][i], moments[1][i]);
      if constexpr (moment_count == 3)
        param[i] = update(param[i], grad[i], moments[0][i], moments[1][i], moments[2][i]);
      remainder[i] = param[i] - convert<T>(param[i]);
    }
    if constexpr (std::is_same_v<T, BFloat16>) {
      cuda::store(static_cast<float*>(entry.companion), first, entry.count, remainder);
    } else if (entry.companion != nullptr) {
      cuda::store(static_cast<BFloat16*>(entry.companion), first, entry.count, param);
    }
    cuda::store(static_cast<T*>(entry.param), first, entry.count, param);
#pragma unroll
    for (int m = 0; m < moment_count; ++m) {
      if (has_moment(m)) cuda::store(entry.moments[m], first, entry.count, moments[m]);
    }
  }
}

/// One thread works out the coefficients, which take float64 powers, and shares them.
template <int moment_count, class Update, class Row>
__device__ __forceinline__ void update_block(const Row& entry, const Hyperparameters& settings) {
  __shared__ cuda::Pack<float, 8> shared;
  static_assert(sizeof(Update) <= sizeof shared);
  if (threadIdx.x == 0) new (&shared) Update(settings, moment_count > 0 ? take_step(entry) : 0);
  __syncthreads();
  const Update update = *reinterpret_cast<const Update*>(&shared);
  if (entry.is_bfloat16) return update_chunk<BFloat16, moment_count>(entry, update);
  update_chunk<float, moment_count>(entry, update);
}

template <int capacity>
__global__ void sgd_kernel(const __grid_constant__ Table<Entry<2>, capacity> table,
                           const Hyperparameters* groups) {
  const Entry<2>& entry = table.mine();
  const Hyperparameters& settings = groups[entry.group];
  if (settings.momentum == 0 || entry.step == nullptr)
    return update_block<0, SgdUpdate<float>>(entry, settings);
  update_block<1, SgdUpdate<float>>(entry, settings);
}

template <int capacity>
__global__ void adam_kernel(const __grid_constant__ Table<Entry<2>, capacity> table,
                            const Hyperparameters* groups) {
  const Entry<2>& entry = table.mine();
  update_block<2, AdamUpdate<float>>(entry, groups[entry.group]);
}

template <int capacity>
__global__ void rmsprop_kernel(const __grid_constant__ Table<Entry<3>, capacity> table,
                               const Hyperparameters* groups) {
  Entry<3> entry = table.mine();
  const Hyperparameters& settings = groups[entry.group];
  if (settings.momentum == 0) entry.moments[1] = nullptr;
  if (settings.centered == 0) entry.moments[2] = nullptr;
  update_block<3, RmspropUpdate<float>>(entry, settings);
}

template <int capacity>
__global__ void average_kernel(const __grid_constant__ Table<AverageEntry, capacity> table) {
  const AverageEntry entry = table.mine();
  const int64_t begin = (blockIdx.x - entry.first_block) * chunk;
  for (int64_t first = begin + int64_t{lanes} * threadIdx.x; first < begin + chunk && first < entry.count;
       first += int64_t{lanes} * block_threads) {
    if (entry.dtype != DType::float32 && entry.dtype != DType::bfloat16) {
      uint8_t bytes[lanes];
      cuda::load(static_cast<const uint8_t*>(entry.value), first, entry.count, bytes);
      cuda::store(static_cast<uint8_t*>(entry.average), first, entry.count, bytes);
      continue;
    }
    float value[lanes];
    float average[lanes];
    if (entry.dtype == DType::bfloat16) {
      cuda::load(static_cast<const BFloat16*>(entry.value), first, entry.count, value);
    } else {
      cuda::load(static_cast<const float*>(entry.value), first, entry.count, value);
    }
    cuda::load(static_cast<const float*>(entry.average), first, entry.count, average);
#pragma unroll
    for (int i = 0; i < lanes; ++i) average[i] = moved_average(average[i], value[i], entry.weight);
    cuda::store(static_cast<float*>(entry.average), first, entry.count, average);
  }
}

template <int most_moments>
void fill(Entry<most_moments>& entry, const Slot& slot) {
  const bool is_bfloat16 = slot.param.dtype() == DType::bfloat16;
  entry.param = borrow_address(slot.param);
  entry.grad = borrow_address(slot.grad);
  for (int m = 0; m < most_moments; ++m) entry.moments[m] = elements<float>(slot.state.moments[m]);
  entry.companion = elements<void>(is_bfloat16 ? slot.state.remainder : slot.rounded);
  entry.step = elements<unsigned long long>(slot.state.step);
  entry.count = slot.param.numel();
  entry.group = static_cast<unsigned>(slot.group);
  entry.is_bfloat16 = is_bfloat16;
}

void fill(AverageEntry& entry, const AverageSlot& slot) {
  entry.average = borrow_address(slot.average);
  entry.value = borrow_address_to_read(slot.value);
  entry.dtype = slot.value.dtype();
  entry.count = slot.value.numel() * (is_floating(entry.dtype) ? 1 : element_size(entry.dtype));
  entry.weight = static_cast<float>(slot.weight);
}

template <class Row, int capacity, class AnySlot, class... Rest>
void launch_tables(const char* name, Device device, void (*kernel)(Table<Row, capacity>, const Rest*...),
                   std::span<const AnySlot> slots, const Rest*... rest) {
  while (!slots.empty()) {
    Table<Row, capacity> table{};
    unsigned blocks = 0;
    for (; table.size < capacity && !slots.empty(); slots = slots.subspan(1)) {
      Row& entry = table.entries[table.size++];
      fill(entry, slots.front());
      entry.first_block = blocks;
      blocks += static_cast<unsigned>(blocks_for(entry.count));
    }
    cuda::launch_grid(name, device, dim3(blocks), kernel, table, rest...);
  }
}

/// Launches whichever of a kernel's two sizes suits the slots.
template <class Small, class Large>
void launch_update(const char* name, Small small, Large large, std::span<const Slot> slots,
                   const Tensor& settings) {
  const auto* const groups = elements<const Hyperparameters>(settings);
  if (slots.size() <= small_table) return launch_tables(name, settings.device(), small, slots, groups);
  launch_tables(name, settings.device(), large, slots, groups);
}

struct CudaKernels final : OptimKernels {
  void sgd(std::span<const Slot> slots, const Tensor& settings) const override {
    launch_update("sgd", sgd_kernel<small_table>, sgd_kernel<large_table<Entry<2>>>, slots, settings);
  }

  void adam(std::span<const Slot> slots, const Tensor& settings) const override {
    launch_update("adam", adam_kernel<small_table>, adam_kernel<large_table<Entry<2>>>, slots, settings);
  }

  void rmsprop(std::span<const Slot> slots, const Tensor& settings) const override {
    launch_update("rmsprop", rmsprop_kernel<small_table>, rmsprop_kernel<large_table<Entry<3>>>, slots,
                  settings);
  }

  void average(std::span<const AverageSlot> slots) const override {
    if (slots.empty()) return;
    const Device device = slots.front().value.device();
    if (slots.size() <= small_table)
      return launch_tables("average", device, average_kernel<small_table>, slots);
    launch_tables("average", device, average_kernel<large_table<AverageEntry>>, slots);
  }
};

}  // namespace

const OptimKernels& OptimKernels::cuda() { return instance<CudaKernels>; }

}  // namespace wick::optim::detail
