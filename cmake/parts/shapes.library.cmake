wick_public_headers(nn/shuffle.h ops/cumsum.h ops/pad.h ops/sort.h)
