// Attention on the CPU. A thread takes a head's scores a tile at a time, and carries each query's softmax on
// from one block of keys to the next. The backward pass computes the scores again.
#include "wick/ops/kernels/attention.h"

#include <bit>
#include <limits>
#include <numeric>

#include "wick/ops/cpu/panels.h"
#include "wick/ops/cpu/tile.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/view.h"

namespace wick {
namespace cpu {
namespace {

constexpr int64_t most_queries = 96;
constexpr int64_t most_keys = 256;
/// The forward pass loads a block of keys once for this many tiles.
constexpr int64_t tiles_in_task = 6;

template <class T>
constexpr T hidden = -std::numeric_limits<T>::infinity();

/// The size of the fewest equal pieces that are no larger than `most`.
int64_t even_piece(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

/// exp(x), for x up to 0. The C library's is slow on masked scores, and products are slow on the denormal
/// numbers that it gives. A weight under exp(-60) adds nothing to a sum of at least 1.
[[gnu::always_inline]] inline float weight_of(float x) {
  // Adding this rounds to a whole number, and leaves that in the low bits.
  constexpr float shifter = 0x1.8p23F;
  const float shifted = x * 1.44269504F + shifter;
  const float power = shifted - shifter;
  const float r = x - power * 0.693359375F + power * 2.12194440e-4F;
  const float series =
      1 + r * (1 + r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))))));
  return x < -60 ? 0 : series * std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23U);
}

double weight_of(double x) { return std::exp(x); }

/// Merges `term(j)` over a padded row. The compiler would end a reduction of its own one lane at a time.
template <class T, class Term, class Merge>
[[gnu::always_inline]] inline T fold(int64_t length, T start, const Term& term, const Merge& merge) {
  T lanes[tile_lanes];
  std::fill_n(lanes, tile_lanes, start);
  for (int64_t j = 0; j < length; j += tile_lanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < tile_lanes; ++lane) lanes[lane] = merge(lanes[lane], term(j + lane));
  }
#pragma omp simd
  for (int64_t lane = 0; lane < 8; ++lane) lanes[lane] = merge(lanes[lane], lanes[lane + 8]);
#pragma omp simd
  for (int64_t lane = 0; lane < 4; ++lane) lanes[lane] = merge(lanes[lane], lanes[lane + 4]);
  return merge(merge(lanes[0], lanes[2]), merge(lanes[1], lanes[3]));
}

/// Calls `body(i, row, columns)` for each row of a tile. Float64 is not worth a copy for each instruction
/// set.
template <class T, class Body>
void for_each_row(const Tile<T>& tile, const Body& body) {
  const auto loop = [&tile, body, rows = tile.rows(), columns = tile.columns()]() __attribute__((flatten)) {
    for (int64_t i = 0; i < rows; ++i) body(i, tile.row(i), columns);
  };
  if constexpr (std::is_same_v<T, float>) {
    vectorized(loop);
  } else {
    loop();
  }
}

/// The matrices of a tensor [..., rows, columns], which may be undefined.
class Matrices {
 public:
  explicit Matrices(const Tensor& x)
      : data_(elements<std::byte>(x)),
        dtype_(x.defined() ? x.dtype() : DType::float32),
        strides_(x.defined() ? x.strides() : Shape()) {}

  bool defined() const { return data_ != nullptr; }
  StridedRows operator[](const Shape& head) const {
    const int64_t offset = std::inner_product(head.begin(), head.end(), strides_.begin(), int64_t{0});
    return {data_ + offset * element_size(dtype_), dtype_, strides_[-2], strides_[-1]};
  }

 private:
  std::byte* data_;
  DType dtype_;
  Shape strides_;
};

/// A query's weights are exp(score - maximum) * factor. One log-sum-exp would lose the factor next to a bias
/// such as -1e9.
template <class T>
struct Normalizer {
  T maximum;
  T factor;
};

/// What the threads of both passes read.
struct Problem {
  Problem(const Attention& given, const Tensor& result)
      : attention(given),
        heads(given.heads()),
        query(given.query),
        key(given.key),
        value(given.value),
        mask(given.mask.defined() ? view::expand(given.mask, given.scores_shape()) : Tensor()),
        out(result),
        random_key(elements<RandomKey>(given.random_key)) {}

  /// The index of a head, when they are counted with their dimensions in `order`.
  Shape head_at(int64_t position, const Shape& order) const {
    Shape head = heads;
    for (int64_t i = order.size() - 1; i >= 0; --i) {
      head[order[i]] = position % heads[order[i]];
      position /= heads[order[i]];
    }
    return head;
  }

  /// The number of a head's first query among all.
  int64_t first_query_of(const Shape& head) const {
    int64_t position = 0;
    for (int64_t d = 0; d < heads.size(); ++d) position = position * heads[d] + head[d];
    return position * queries;
  }

  int64_t cost_of_query() const { return keys * (features + value_features) / 8 + features; }

  const Attention& attention;
  Shape heads;
  Matrices query, key, value, mask, out;
  const RandomKey* random_key;
  int64_t queries = attention.queries();
  int64_t keys = attention.keys();
  int64_t features = attention.query.size(-1);
  int64_t value_features = attention.value.size(-1);
  int64_t query_block = even_piece(queries, most_queries);
  int64_t key_block = whole_lanes(even_piece(keys, most_keys));
};

/// One thread's tile of scores, with the operands that it comes from.
template <class T>
class Scores {
 public:
  explicit Scores(const Problem& problem) : problem_(problem) {}

  void load_keys(const Shape& head, int64_t first_key) {
    head_ = head;
    first_key_ = first_key;
    const int64_t count = std::min(problem_.key_block, problem_.keys - first_key);
    keys.load(problem_.key[head].from(first_key), count);
    values.load(problem_.value[head].from(first_key), count);
    transposed_keys_.set_transpose(keys);
  }

  /// The scores of these queries for the loaded keys, with -inf for each hidden key and in the padding. It
  /// computes nothing and returns false if all these keys come too late for them.
  bool compute(int64_t first_query, int64_t count) {
    const bool is_causal = problem_.attention.is_causal;
    if (is_causal && first_query + count <= first_key_) return false;
    queries.load(problem_.query[head_].from(first_query), count, static_cast<T>(problem_.attention.scale));
    tile.set_product(queries, transposed_keys_);
    if (problem_.mask.defined()) apply_mask(problem_.mask[head_].from(first_query, first_key_));
    const int64_t seen_by_first = is_causal ? first_query - first_key_ + 1 : tile.columns();
    for_each_row(tile, [=](int64_t i, T* row, int64_t columns) {
      const auto seen = static_cast<int>(std::clamp<int64_t>(seen_by_first + i, 0, columns));
      const auto end = static_cast<int>(whole_lanes(columns));
#pragma omp simd
      for (int j = seen - seen % tile_lanes; j < end; ++j) row[j] = j < seen ? row[j] : hidden<T>;
    });
    if (problem_.random_key != nullptr) draw_factors(problem_.first_query_of(head_) + first_query);
    return true;
  }

  /// Applies the dropout of these scores to a tile of their size.
  void drop(const Tile<T>& weights) const {
    if (problem_.random_key == nullptr) return;
    for_each_row(weights, [this](int64_t i, T* row, int64_t columns) {
      const T* const factors = factors_.row(i);
#pragma omp simd
      for (int64_t j = 0; j < whole_lanes(columns); ++j) row[j] *= factors[j];
    });
  }

 private:
  void apply_mask(const StridedRows& mask) {
    const int64_t step = mask.column_stride;
    if (mask.dtype == DType::boolean) {
      for_each_row(tile, [=](int64_t i, T* row, int64_t columns) {
        const uint8_t* const seen = reinterpret_cast<const uint8_t*>(mask.data) + i * mask.row_stride;
#pragma omp simd
        for (int64_t j = 0; j < columns; ++j) row[j] = seen[j * step] != 0 ? row[j] : hidden<T>;
      });
      return;
    }
    for_each_row(tile, [=](int64_t i, T* row, int64_t columns) {
      const T* const bias = reinterpret_cast<const T*>(mask.data) + i * mask.row_stride;
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) row[j] += bias[j * step];
    });
  }

  void draw_factors(int64_t first_query) {
    factors_.resize(tile.rows(), tile.columns());
    for_each_row(factors_, [dropout = problem_.attention.dropout, key = *problem_.random_key, first_query,
                            first_quad = first_key_ / 4](int64_t i, T* row, int64_t columns) {
      for (int64_t quad = 0; quad < whole_lanes(columns) / 4; ++quad) {
        const RandomWords words = dropout.words(key, first_query + i, first_quad + quad);
        row[4 * quad] = dropout.rule.template factor<T>(words.w0);
        row[4 * quad + 1] = dropout.rule.template factor<T>(words.w1);
        row[4 * quad + 2] = dropout.rule.template factor<T>(words.w2);
        row[4 * quad + 3] = dropout.rule.template factor<T>(words.w3);
      }
    });
  }

  const Problem& problem_;
  Shape head_;
  int64_t first_key_ = 0;
  Tile<T> transposed_keys_{problem_.features, problem_.key_block};
  Tile<T> factors_{problem_.random_key != nullptr ? problem_.query_block : 1, problem_.key_block};

 public:
  /// The queries are scaled.
  Tile<T> queries{problem_.query_block, problem_.features};
  Tile<T> keys{problem_.key_block, problem_.features};
  Tile<T> values{problem_.key_block, problem_.value_features};
  Tile<T> tile{problem_.query_block, staggered(problem_.key_block)};
};

template <class T>
class ForwardPass {
 public:
  ForwardPass(const Problem& problem, int64_t most_rows)
      : problem_(problem),
        scores_(problem),
        result_(most_rows, problem.value_features),
        maxima_(most_rows),
        sums_(most_rows) {}

  void run(const Shape& head, int64_t first_query, int64_t count, Normalizer<T>* normalizers) {
    std::fill_n(maxima_.begin(), count, hidden<T>);
    const int64_t keys =
        std::min(problem_.keys, problem_.attention.is_causal ? first_query + count : INT64_MAX);
    for (int64_t key = 0; key < keys; key += problem_.key_block) {
      scores_.load_keys(head, key);
      for (int64_t row = 0; row < count; row += problem_.query_block) {
        if (!scores_.compute(first_query + row, std::min(problem_.query_block, count - row))) continue;
        exponentiate(row, key > 0);
        scores_.drop(scores_.tile);
        result_.put_product(row, scores_.tile, scores_.values, key > 0);
      }
    }
    result_.resize(count, problem_.value_features);
    normalizers += problem_.first_query_of(head) + first_query;
    for_each_row(result_,
                 [=, maxima = maxima_.data(), sums = sums_.data()](int64_t i, T* row, int64_t columns) {
                   const T factor = sums[i] == 0 ? 0 : 1 / sums[i];
                   normalizers[i] = {shift_for(maxima[i]), factor};
#pragma omp simd
                   for (int64_t j = 0; j < whole_lanes(columns); ++j) row[j] *= factor;
                 });
    result_.store(problem_.out[head].from(first_query));
  }

 private:
  /// A query that has seen no key gets weights of zero, and not NaN.
  static T shift_for(T maximum) { return maximum == hidden<T> ? 0 : maximum; }

  /// Turns the scores into weights relative to each query's largest score so far, and rescales what the
  /// earlier keys have left.
  void exponentiate(int64_t first_row, bool has_earlier_keys) {
    T* const maxima = &maxima_[first_row];
    T* const sums = &sums_[first_row];
    // Two loops, since one row's chain of steps is too long for the processor to overlap with the next.
    for_each_row(scores_.tile, [=, this](int64_t i, const T* row, int64_t columns) {
      const T before = maxima[i];
      maxima[i] =
          fold(columns, before, [=](int64_t j) { return row[j]; }, [](T a, T b) { return b > a ? b : a; });
      if (!has_earlier_keys) return;
      const T correction = weight_of(before - shift_for(maxima[i]));
      sums[i] *= correction;
      T* const result = result_.row(first_row + i);
#pragma omp simd
      for (int64_t j = 0; j < whole_lanes(problem_.value_features); ++j) result[j] *= correction;
    });
    for_each_row(scores_.tile, [=](int64_t i, T* row, int64_t columns) {
      const T shift = shift_for(maxima[i]);
      const T sum =
          fold(columns, T{0}, [=](int64_t j) { return row[j] = weight_of(row[j] - shift); }, std::plus<T>());
      sums[i] = has_earlier_keys ? sums[i] + sum : sum;
    });
  }

  const Problem& problem_;
  Scores<T> scores_;
  Tile<T> result_;
  std::vector<T> maxima_;
  std::vector<T> sums_;
};

struct Gradients {
  Matrices out, query, key, value;
};

template <class T>
class BackwardPass {
 public:
  BackwardPass(const Problem& problem, const Gradients& gradients)
      : problem_(problem), gradients_(gradients) {}

  /// It adds to `mask_gradient`, if that is defined.
  void run(const Shape& head, const Normalizer<T>* normalizers, const Matrices& mask_gradient) {
    normalizers += problem_.first_query_of(head);
    for (int64_t key = 0; key < problem_.keys; key += problem_.key_block) {
      scores_.load_keys(head, key);
      transposed_values_.set_transpose(scores_.values);
      bool is_seen = false;
      for (int64_t query = 0; query < problem_.queries; query += problem_.query_block) {
        const int64_t count = std::min(problem_.query_block, problem_.queries - query);
        if (!scores_.compute(query, count)) continue;
        d_out_.load(gradients_.out[head].from(query), count);
        scores_to_weights(normalizers + query);
        d_scores_.set_product(d_out_, transposed_values_);
        scores_.drop(d_scores_);
        if (key == 0) find_means(head, query);
        differentiate_softmax(&means_[query]);
        scores_.drop(scores_.tile);
        if (mask_gradient.defined()) add_to_mask(mask_gradient[head].from(query, key));
        if (gradients_.value.defined()) d_values_.put_transposed_product(scores_.tile, d_out_, is_seen);
        if (gradients_.key.defined()) d_keys_.put_transposed_product(d_scores_, scores_.queries, is_seen);
        if (gradients_.query.defined()) d_queries_.put_product(query, d_scores_, scores_.keys, key > 0);
        is_seen = true;
      }
      if (gradients_.value.defined()) store(d_values_, is_seen, gradients_.value[head].from(key));
      if (gradients_.key.defined()) store(d_keys_, is_seen, gradients_.key[head].from(key));
    }
    if (gradients_.query.defined())
      d_queries_.store(gradients_.query[head], static_cast<T>(problem_.attention.scale));
  }

 private:
  /// For each query, the mean of its weights' gradients under those weights. Where a tile lacks some of the
  /// keys, that is the product of the query's result and its gradient.
  void find_means(const Shape& head, int64_t first_query) {
    const bool has_all_keys = !problem_.out.defined();
    if (!has_all_keys) out_.load(problem_.out[head].from(first_query), d_out_.rows());
    const Tile<T>& gradients = has_all_keys ? d_scores_ : d_out_;
    for_each_row(has_all_keys ? scores_.tile : out_,
                 [&gradients, means = &means_[first_query]](int64_t i, const T* row, int64_t columns) {
                   means[i] = fold(
                       columns, T{0}, [row, grad = gradients.row(i)](int64_t j) { return row[j] * grad[j]; },
                       std::plus<T>());
                 });
  }

  void scores_to_weights(const Normalizer<T>* normalizers) {
    for_each_row(scores_.tile, [=](int64_t i, T* row, int64_t columns) {
      const Normalizer<T> normalizer = normalizers[i];
#pragma omp simd
      for (int64_t j = 0; j < whole_lanes(columns); ++j)
        row[j] = weight_of(row[j] - normalizer.maximum) * normalizer.factor;
    });
  }

  /// Turns the weights' gradient into the scores'.
  void differentiate_softmax(const T* means) {
    for_each_row(d_scores_, [=, this](int64_t i, T* row, int64_t columns) {
      const T mean = means[i];
      const T* const weights = scores_.tile.row(i);
#pragma omp simd
      for (int64_t j = 0; j < whole_lanes(columns); ++j) row[j] = weights[j] * (row[j] - mean);
    });
  }

  void add_to_mask(const StridedRows& sums) {
    for_each_row(d_scores_, [=](int64_t i, const T* row, int64_t columns) {
      T* const sum = reinterpret_cast<T*>(sums.data) + i * sums.row_stride;
      if (sums.column_stride == 0) {
        *sum += std::accumulate(row, row + columns, T{0});
        return;
      }
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) sum[j] += row[j];
    });
  }

  void store(Tile<T>& gradient, bool is_seen, const StridedRows& to) const {
    if (!is_seen) {
      gradient.resize(scores_.keys.rows(), gradient.columns());
      std::fill(gradient.row(0), gradient.row(gradient.rows()), T{0});
    }
    gradient.store(to);
  }

  const Problem& problem_;
  const Gradients& gradients_;
  Scores<T> scores_{problem_};
  Tile<T> transposed_values_{problem_.value_features, problem_.key_block};
  Tile<T> out_{problem_.query_block, problem_.value_features};
  std::vector<T> means_ = std::vector<T>(problem_.queries);
  Tile<T> d_out_{problem_.query_block, problem_.value_features};
  Tile<T> d_scores_{problem_.query_block, staggered(problem_.key_block)};
  Tile<T> d_queries_{problem_.queries, problem_.features};
  Tile<T> d_keys_{problem_.key_block, problem_.features};
  Tile<T> d_values_{problem_.key_block, problem_.value_features};
};

template <class T>
void attend(const Problem& problem, Normalizer<T>* normalizers) {
  const int64_t heads = problem.heads.numel();
  const int64_t tiles = ceil_div(problem.queries, problem.query_block);
  const int64_t most_tiles = std::clamp<int64_t>(heads * tiles / get_num_threads(), 1, tiles_in_task);
  const int64_t rows = even_piece(tiles, most_tiles) * problem.query_block;
  const int64_t parts = ceil_div(problem.queries, rows);
  const Shape order = dim_order(MemoryFormat::contiguous, problem.heads.size());
  parallel_for(heads * parts, rows * problem.cost_of_query(), [&](int64_t begin, int64_t end) {
    ForwardPass<T> pass(problem, rows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % parts * rows;
      pass.run(problem.head_at(task / parts, order), first, std::min(rows, problem.queries - first),
               normalizers);
    }
  });
}

/// Heads that share a matrix of the mask add to one gradient, so they form a group that one thread takes. If
/// there are too few groups to even out, each is cut into parts, which add to copies of the gradient.
struct Groups {
  Groups(const Shape& heads, const Tensor& mask_gradient) {
    for (const bool wants_shared : {false, true}) {
      for (int64_t d = 0; d < heads.size(); ++d) {
        if ((mask_gradient.defined() && mask_gradient.size(d) == 1) != wants_shared) continue;
        order.push_back(d);
        (wants_shared ? size : count) *= heads[d];
      }
    }
    const int64_t threads = get_num_threads();
    if (count < 8 * threads) parts = std::min(size, threads / std::gcd(threads, count));
  }

  /// The order of dimensions in which the heads of a group are neighbours.
  Shape order;
  int64_t count = 1;
  int64_t size = 1;
  int64_t parts = 1;
};

template <class T>
void attend_backward(const Problem& problem, const Normalizer<T>* normalizers, const Gradients& gradients,
                     const Tensor& mask_gradient) {
  const Groups groups(problem.heads, mask_gradient);
  std::vector<Tensor> copies;
  std::vector<Matrices> sums;
  for (int64_t part = 0; part < groups.parts; ++part) {
    const Tensor& copy = copies.emplace_back(part == 0 ? mask_gradient : empty_like(mask_gradient));
    sums.emplace_back(copy.defined() ? view::expand(copy.zero_(), problem.attention.scores_shape()) : copy);
  }
  const int64_t cost = groups.size / groups.parts * problem.queries * 2 * problem.cost_of_query();
  parallel_for(groups.count * groups.parts, cost, [&](int64_t begin, int64_t end) {
    BackwardPass<T> pass(problem, gradients);
    for (int64_t task = begin; task < end; ++task) {
      for (int64_t i = task * groups.size / groups.parts; i < (task + 1) * groups.size / groups.parts; ++i)
        pass.run(problem.head_at(i, groups.order), normalizers, sums[task % groups.parts]);
    }
  });
  for (int64_t part = 1; part < groups.parts; ++part) CopyKernels::cpu().add(mask_gradient, copies[part], 1);
}

struct CpuAttention final : AttentionKernels {
  AttentionSaved forward(const Attention& attention, const Tensor& out) const override {
    const DType dtype = compute_dtype(out.dtype());
    AttentionSaved saved{allocate({attention.heads().numel(), attention.queries(), 2}, dtype, out.device()),
                         {}};
    // The backward pass subtracts a product with the result, which would magnify its rounding to bfloat16.
    if (attention.keys() > most_keys) saved.out = out.dtype() == dtype ? out : allocate_like(out, dtype);
    const Problem problem(attention, saved.out.defined() ? saved.out : out);
    if (dtype == DType::float64) {
      attend(problem, elements<Normalizer<double>>(saved.normalizers));
    } else {
      attend(problem, elements<Normalizer<float>>(saved.normalizers));
    }
    if (saved.out.defined() && out.dtype() != dtype) copy_into(out, saved.out);
    return saved;
  }

  void backward(const Attention& attention, const AttentionSaved& saved, const Tensor& grad,
                const AttentionGradients& wanted) const override {
    const Problem problem(attention, saved.out);
    const Gradients gradients{Matrices(grad), Matrices(wanted.query), Matrices(wanted.key),
                              Matrices(wanted.value)};
    if (grad.dtype() == DType::float64) {
      attend_backward(problem, elements<Normalizer<double>>(saved.normalizers), gradients, wanted.mask);
    } else {
      attend_backward(problem, elements<Normalizer<float>>(saved.normalizers), gradients, wanted.mask);
    }
  }
};

}  // namespace
}  // namespace cpu

const AttentionKernels& AttentionKernels::cpu() { return instance<cpu::CpuAttention>; }

}  // namespace wick
