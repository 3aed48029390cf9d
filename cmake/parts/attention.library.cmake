wick_public_headers(nn/attention.h ops/attention.h ops/einsum.h)
