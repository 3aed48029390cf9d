#include "wick/ops/cpu/conv_work.h"

#include <array>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

int64_t workers_for(const ConvShape& shape) {
  const int64_t products = shape.batch * shape.rows.out * shape.columns.out * shape.out_channels *
                           shape.rows.kernel * shape.columns.kernel * (shape.in_channels / shape.groups);
  return std::clamp<int64_t>(products / (8 * parallel_threshold), 1, get_num_threads());
}

void for_each_worker(int64_t workers, int64_t words, const std::function<void(int64_t, float*)>& body) {
  const Tensor scratch = allocate({workers, staggered(words)}, DType::float32, Device::cpu());
  parallel_for(workers, parallel_threshold, [&](int64_t first, int64_t last) {
    for (int64_t worker = first; worker < last; ++worker)
      body(worker, elements<float>(scratch) + worker * scratch.size(1));
  });
}

Ahead block_of(const Tensor& tensor, int64_t pitch, Span rows, Span columns) {
  const int64_t size = element_size(tensor.dtype());
  const int64_t count = std::min(rows.end, tensor.numel() / pitch) - rows.begin;
  if (count <= 0) return {};
  return Ahead(elements<std::byte>(tensor) + (rows.begin * pitch + columns.begin) * size,
               length(columns) * size)
      .repeated(count, pitch * size);
}

Ahead share_of(const Tensor& tensor, Span span, int64_t count) {
  constexpr int64_t most_bytes = int64_t{300} << 10;
  const double unit =
      static_cast<double>(tensor.numel() * element_size(tensor.dtype())) / static_cast<double>(count);
  const auto begin = static_cast<int64_t>(unit * static_cast<double>(std::min(span.begin, count)));
  const auto end = static_cast<int64_t>(unit * static_cast<double>(std::min(span.end, count)));
  return end - begin > most_bytes ? Ahead() : Ahead(elements<std::byte>(tensor) + begin, end - begin);
}

Grid::Grid(int64_t workers, int64_t items, int64_t least_items, int64_t most_slices) : parts(1), slices(1) {
  for (int64_t candidate = 1; candidate <= std::min(workers, most_slices); ++candidate) {
    if (workers % candidate != 0) continue;
    slices = candidate;
    parts = std::min(workers / candidate, items);
    if (items >= workers / candidate * least_items) break;
  }
}

PartialSums::PartialSums(const GradOut& out, int64_t parts)
    : out_(out),
      in_place_(out.tensor.dtype() == DType::float32 ? 1 : 0),
      others_(allocate({parts - in_place_, out.tensor.numel()}, DType::float32, Device::cpu())) {}

float* PartialSums::of(int64_t part) const {
  if (part < in_place_) return elements<float>(out_.tensor);
  return elements<float>(others_) + (part - in_place_) * others_.size(1);
}

void PartialSums::finish() const {
  const int64_t parts = others_.size(0);
  const int64_t size = others_.size(1);
  if (parts == 0) return;
  const auto add_up = [&]<class T>(T* out) {
    constexpr int64_t block = 1024;
    const bool keeps = in_place_ == 1 || out_.accumulate;
    const float* const others = elements<float>(others_);
    parallel_vectorized(ceil_div(size, block), block * parts, [=](int64_t first, int64_t last) {
      for (int64_t begin = first * block; begin < last * block; begin += block) {
        const int64_t count = std::min(block, size - begin);
        std::array<float, block> total;
        for (int64_t i = 0; i < count; ++i) total[i] = keeps ? static_cast<float>(out[begin + i]) : 0;
        for (int64_t part = 0; part < parts; ++part) {
          for (int64_t i = 0; i < count; ++i) total[i] += others[part * size + begin + i];
        }
        for (int64_t i = 0; i < count; ++i) out[begin + i] = convert<T>(total[i]);
      }
    });
  };
  if (in_place_ == 1) return add_up(elements<float>(out_.tensor));
  add_up(elements<BFloat16>(out_.tensor));
}

void pack_tap(const Tensor& weight, ConvPass pass, int64_t groups, int64_t tap, Span terms,
              int64_t first_column, const Panels& to) {
  const int64_t channels = weight.size(1);
  const int64_t filter = weight.numel() / weight.size(0);
  if (pass == ConvPass::forward)
    return pack_columns(weight, first_column * filter + tap * channels + terms.begin, filter, length(terms),
                        to);
  const std::vector<int64_t> rows = multiples(length(terms), filter);
  const int64_t first = terms.begin * filter + tap * channels;
  if (groups == 1) return pack_rows(weight, rows, first + first_column, to);
  // Each panel sums over the filters of its own group.
  for (int64_t panel = 0; panel < to.count; ++panel) {
    pack_rows(weight, rows, first + (first_column / channels + panel) * (weight.numel() / groups),
              {to.data + panel * to.stride, to.words, to.width, 1, 0, 0, to.first_line});
  }
}

}  // namespace wick::cpu
