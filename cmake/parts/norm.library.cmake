wick_public_headers(nn/embedding.h nn/normalization.h ops/embedding.h ops/normalization.h)
