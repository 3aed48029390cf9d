#include "wick/ops/cpu/attention_scores.h"

#include <numeric>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/view.h"

namespace wick::cpu {
namespace {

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

}  // namespace

HeadMatrices::HeadMatrices(const Tensor& x)
    : data_(elements<std::byte>(x)),
      dtype_(x.defined() ? x.dtype() : DType::float32),
      strides_(x.defined() ? x.strides() : Shape()) {}

StridedRows HeadMatrices::operator[](const Shape& head) const {
  if (!defined()) return {};
  const int64_t offset = std::inner_product(head.begin(), head.end(), strides_.begin(), int64_t{0});
  return {data_ + offset * element_size(dtype_), dtype_, strides_[-2], strides_[-1]};
}

AttentionProblem::AttentionProblem(const Attention& given, const Tensor& result, const Tensor& normalizers)
    : attention(given),
      heads(given.heads()),
      query(given.query),
      key(given.key),
      value(given.value),
      mask(given.mask.defined() ? view::expand(given.mask, given.scores_shape()) : Tensor()),
      out(result),
      normalizers(elements<std::byte>(normalizers)) {}

Shape AttentionProblem::head_at(int64_t position, const Shape& order) const {
  Shape head = heads;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    head[order[i]] = position % heads[order[i]];
    position /= heads[order[i]];
  }
  return head;
}

int64_t AttentionProblem::first_query_of(const Shape& head) const {
  int64_t position = 0;
  for (int64_t d = 0; d < heads.size(); ++d) position = position * heads[d] + head[d];
  return position * queries;
}

template <class T>
AttentionScores<T>& AttentionScores<T>::of_thread() {
  thread_local AttentionScores scores;
  return scores;
}

template <class T>
void AttentionScores<T>::load_keys(const AttentionProblem& problem, const Shape& head, int64_t first_key) {
  problem_ = &problem;
  head_ = head;
  first_key_ = first_key;
  const int64_t count = std::min(problem.key_block, problem.keys - first_key);
  keys.borrow(problem.key[head].from(first_key), count, problem.features);
  transposed_keys_.set_transpose(keys, problem.words);
  values.borrow(problem.value[head].from(first_key), count, problem.value_features);
}

template <class T>
bool AttentionScores<T>::compute(int64_t first_query, int64_t count) {
  if (problem_->attention.is_causal && first_query + count <= first_key_) return false;
  queries.borrow(problem_->query[head_].from(first_query), count, problem_->features);
  tile.resize(count, keys.rows());
  transposed_keys_.multiply(queries, {tile}, upcoming);
  load_bias(first_query);
  if (problem_->random_key != nullptr) draw_factors(problem_->first_query_of(head_) + first_query);
  return true;
}

/// A key that a bool mask or the causal order hides also gets a product of 0, since that might be NaN.
template <class T>
void AttentionScores<T>::load_bias(int64_t first_query) {
  const int64_t columns = tile.columns();
  const int64_t seen_by_first = problem_->attention.is_causal ? first_query - first_key_ + 1 : columns;
  const StridedRows mask =
      problem_->mask.defined() ? problem_->mask[head_].from(first_query, first_key_) : StridedRows{};
  const bool is_bool = mask.defined() && mask.dtype == DType::boolean;
  if (mask.defined() && !is_bool) {
    bias_.load(mask, tile.rows(), columns, hidden_score<T>);
  } else {
    bias_.resize(is_bool || seen_by_first < columns ? tile.rows() : 1, columns);
    bias_.fill(0);
    for (int64_t i = 0; i < bias_.rows(); ++i)
      std::fill(bias_.row(i) + columns, bias_.row(i) + whole_lanes(columns), hidden_score<T>);
  }
  for (int64_t i = 0; i < tile.rows() && seen_by_first + i < columns; ++i) {
    const int64_t seen = std::max<int64_t>(seen_by_first + i, 0);
    std::fill(tile.row(i) + seen, tile.row(i) + columns, T{0});
    std::fill(bias_.row(i) + seen, bias_.row(i) + columns, hidden_score<T>);
  }
  if (!is_bool) return;
  for_each_row(tile, [mask, this](int64_t i, T* row, int64_t count) {
    const uint8_t* const seen = reinterpret_cast<const uint8_t*>(mask.data) + i * mask.row_stride;
    T* const bias = bias_.row(i);
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) {
      const bool is_seen = seen[j * mask.column_stride] != 0;
      row[j] = is_seen ? row[j] : 0;
      bias[j] = is_seen ? bias[j] : hidden_score<T>;
    }
  });
}

template <class T>
void AttentionScores<T>::draw_factors(int64_t first_query) {
  factors_.resize(tile.rows(), tile.columns());
  for_each_row(factors_, [dropout = problem_->attention.dropout, key = *problem_->random_key, first_query,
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

template <class T>
void AttentionScores<T>::drop(const Tile<T>& weights) const {
  if (problem_->random_key == nullptr) return;
  for_each_row(weights, [this](int64_t i, T* row, int64_t columns) {
    const T* const factors = factors_.row(i);
#pragma omp simd
    for (int64_t j = 0; j < whole_lanes(columns); ++j) row[j] *= factors[j];
  });
}

template class AttentionScores<float>;
template class AttentionScores<double>;

}  // namespace wick::cpu
