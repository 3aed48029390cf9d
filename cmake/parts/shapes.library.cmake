wick_public_headers(nn/shuffle.h ops/cumsum.h ops/pad.h ops/sort.h)
target_sources(wick PRIVATE
  ops/assign.cpp ops/cumsum.cpp ops/pad.cpp ops/sort.cpp ops/cpu/cumsum.cpp ops/cpu/sort.cpp tensor/cpu/strided_copy.cpp)
if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE ${PROJECT_SOURCE_DIR}/ops/cuda/cumsum.cu ${PROJECT_SOURCE_DIR}/ops/cuda/sort.cu)
endif()
