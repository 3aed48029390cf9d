#include "wick/optim/kernels.h"

#include <cstring>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::optim::detail {
namespace {

/// Threads share out whole blocks. So an element always falls in the same part of a vectorised loop, body or
/// tail, which may round differently, and the result does not depend on the number of threads.
constexpr int64_t block_size = 1024;

const Tensor& source_of(const Slot& slot) { return slot.param; }
const Tensor& source_of(const AverageSlot& slot) { return slot.value; }

int64_t block_count(const auto& slot) { return ceil_div(source_of(slot).numel(), block_size); }

/// In one parallel region, calls `body.operator()<T>(slot, begin, end)` on ranges that cover every element.
template <class AnySlot, class Body>
void for_each_range(std::span<const AnySlot> slots, int64_t element_cost, const Body& body) {
  int64_t blocks = 0;
  for (const AnySlot& slot : slots) blocks += block_count(slot);
  cpu::parallel_for(blocks, block_size * element_cost, [&](int64_t first, int64_t last) {
    for (const AnySlot& slot : slots) {
      const int64_t begin = std::max<int64_t>(first, 0) * block_size;
      const int64_t end = std::min(last * block_size, source_of(slot).numel());
      if (begin < end) {
        visit_floating(source_of(slot).dtype(),
                       [&]<class T>() { body.template operator()<T>(slot, begin, end); });
      }
      first -= block_count(slot);
      last -= block_count(slot);
    }
  });
}

/// param[i] = update(param[i], grad[i], moments[i]...).
template <class T, class Update, class... Moment>
void update_range(const Slot& slot, int64_t begin, int64_t end, Update update, Moment*... moments) {
  T* const param = elements<T>(slot.param);
  const T* const grad = elements<T>(slot.grad);
  float* const remainder = elements<float>(slot.state.remainder);
  cpu::vectorized([=] {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) {
      if constexpr (std::is_same_v<T, BFloat16>) {
        const float exact = update(unrounded(param[i], remainder[i]), grad[i], moments[i]...);
        param[i] = convert<T>(exact);
        remainder[i] = exact - param[i];
      } else {
        param[i] = update(param[i], grad[i], moments[i]...);
      }
    }
  });
}

template <class T>
void rmsprop_range(const Slot& slot, int64_t begin, int64_t end, const Hyperparameters& settings) {
  using C = Compute<T>;
  const RmspropUpdate<C> update(settings, 0);
  C* const mean_square = elements<C>(slot.state.moments[0]);
  C* const buffer = elements<C>(slot.state.moments[1]);
  C* const mean = elements<C>(slot.state.moments[2]);
  if (settings.centered != 0 && settings.momentum != 0)
    return update_range<T>(slot, begin, end, update, mean_square, buffer, mean);

  const auto centered = [update](C param, C grad, C& its_square, C& its_mean) {
    C no_buffer = 0;
    return update(param, grad, its_square, no_buffer, its_mean);
  };
  const auto with_momentum = [update](C param, C grad, C& its_square, C& its_buffer) {
    C no_mean = 0;
    return update(param, grad, its_square, its_buffer, no_mean);
  };
  const auto plain = [with_momentum](C param, C grad, C& its_square) {
    C no_buffer = 0;
    return with_momentum(param, grad, its_square, no_buffer);
  };
  if (settings.centered != 0) return update_range<T>(slot, begin, end, centered, mean_square, mean);
  if (settings.momentum != 0) return update_range<T>(slot, begin, end, with_momentum, mean_square, buffer);
  update_range<T>(slot, begin, end, plain, mean_square);
}

Hyperparameters read(const Tensor& settings, const Slot& slot) {
  Hyperparameters values;
  std::memcpy(static_cast<void*>(&values), elements<std::byte>(settings) + slot.group * sizeof values,
              sizeof values);
  return values;
}

int64_t& steps(const Slot& slot) { return *elements<int64_t>(slot.state.step); }

struct CpuKernels final : OptimKernels {
  void sgd(std::span<const Slot> slots, const Tensor& settings) const override {
    const auto has_momentum = [&](const Slot& slot) {
      return read(settings, slot).momentum != 0 && slot.state.step.defined();
    };
    for_each_range(slots, 2, [&]<class T>(const Slot& slot, int64_t begin, int64_t end) {
      using C = Compute<T>;
      const Hyperparameters values = read(settings, slot);
      if (has_momentum(slot)) {
        update_range<T>(slot, begin, end, SgdUpdate<C>(values, steps(slot)),
                        elements<C>(slot.state.moments[0]));
      } else {
        update_range<T>(slot, begin, end, SgdUpdate<C>(values, 0));
      }
    });
    for (const Slot& slot : slots) {
      if (has_momentum(slot)) ++steps(slot);
    }
  }

  void adam(std::span<const Slot> slots, const Tensor& settings) const override {
    for_each_range(slots, 4, [&]<class T>(const Slot& slot, int64_t begin, int64_t end) {
      using C = Compute<T>;
      update_range<T>(slot, begin, end, AdamUpdate<C>(read(settings, slot), steps(slot)),
                      elements<C>(slot.state.moments[0]), elements<C>(slot.state.moments[1]));
    });
    for (const Slot& slot : slots) ++steps(slot);
  }

  void rmsprop(std::span<const Slot> slots, const Tensor& settings) const override {
    for_each_range(slots, 4, [&]<class T>(const Slot& slot, int64_t begin, int64_t end) {
      rmsprop_range<T>(slot, begin, end, read(settings, slot));
    });
    for (const Slot& slot : slots) ++steps(slot);
  }

  void average(std::span<const AverageSlot> slots) const override {
    for_each_range(slots, 1, [&]<class T>(const AverageSlot& slot, int64_t begin, int64_t end) {
      if (!is_floating(slot.value.dtype())) {
        const int64_t size = element_size(slot.value.dtype());
        std::memcpy(elements<std::byte>(slot.average) + begin * size,
                    elements<std::byte>(slot.value) + begin * size, (end - begin) * size);
        return;
      }
      using C = Compute<T>;
      C* const average = elements<C>(slot.average);
      const T* const value = elements<T>(slot.value);
      const auto weight = static_cast<C>(slot.weight);
      cpu::vectorized([=] {
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) average[i] = moved_average<C>(average[i], value[i], weight);
      });
    });
  }
};

}  // namespace

const OptimKernels& OptimKernels::cpu() { return instance<CpuKernels>; }

}  // namespace wick::optim::detail
