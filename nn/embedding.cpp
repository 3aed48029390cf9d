#include "wick/nn/embedding.h"

#include "wick/nn/init.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn {

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : options_(options) {
  if (num_embeddings < 1 || embedding_dim < 1) {
    fail("Embedding", "num_embeddings is {} and embedding_dim is {}, but each must be at least 1",
         num_embeddings, embedding_dim);
  }
  const Tensor table = init::normal_(empty({num_embeddings, embedding_dim}), 0, 1);
  if (std::optional<int64_t>& padding = options_.padding_idx) {
    if (*padding < -num_embeddings || *padding >= num_embeddings) {
      fail("Embedding", "padding_idx is {}, but must be from {} to {}", *padding, -num_embeddings,
           num_embeddings - 1);
    }
    if (*padding < 0) *padding += num_embeddings;
    table[*padding].zero_();
  }
  weight_ = add_parameter("weight", table);
}

Tensor Embedding::forward(const Tensor& indices) { return embedding(indices, weight_, options_); }

std::string Embedding::extra_repr() const {
  return fmt::format("{}, {}{}", weight_.size(0), weight_.size(1),
                     options_.padding_idx ? fmt::format(", padding_idx={}", *options_.padding_idx) : "");
}

}  // namespace wick::nn
