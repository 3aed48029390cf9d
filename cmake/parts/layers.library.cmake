wick_public_headers(data/write_image.h nn/checkpoint.h nn/conv_forms.h ops/conv1d.h ops/conv_transpose.h)
target_sources(wick PRIVATE
  autograd/recomputation.cpp data/images/write_image.cpp nn/checkpoint.cpp nn/conv_forms.cpp ops/conv1d.cpp
  ops/conv_checks.cpp ops/conv_transpose.cpp)
