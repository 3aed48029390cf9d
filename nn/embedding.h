// A table of learnt vectors: int64 indices [...] to [..., embedding_dim].
#pragma once

#include "wick/nn/module.h"
#include "wick/ops/embedding.h"

namespace wick::nn {

using wick::EmbeddingOptions;

/// Its rows start out standard normal, but for that of `padding_idx`, which is zero.
class Embedding : public Layer {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor forward(const Tensor& indices) override;

  /// It is [num_embeddings, embedding_dim].
  const Tensor& weight() const { return weight_; }

 protected:
  std::string extra_repr() const override;

 private:
  EmbeddingOptions options_;
  Tensor weight_;
};

}  // namespace wick::nn
