wick_public_headers(nn/embedding.h nn/normalization.h ops/embedding.h ops/normalization.h)
target_sources(wick PRIVATE nn/embedding.cpp nn/normalization.cpp ops/embedding.cpp ops/normalization.cpp
                            ops/cpu/group_norm.cpp ops/cpu/row_norm.cpp)
if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE ${PROJECT_SOURCE_DIR}/ops/cuda/group_norm.cu ${PROJECT_SOURCE_DIR}/ops/cuda/row_norm.cu)
endif()
