wick_public_headers(activation.h autocast.h batch_norm.h binary.h compare.h conv.h describe.h dropout.h index.h interpolate.h loss.h
                    matmul.h pool.h relu.h reshape.h size2d.h softmax.h unary.h)
target_sources(wick PRIVATE
  autocast.cpp batch_norm.cpp bias.cpp binary.cpp broadcast.cpp compare.cpp conv.cpp conv_batch_norm.cpp describe.cpp dropout.cpp epilogue.cpp
  image.cpp
  index.cpp interpolate.cpp loss.cpp matmul.cpp pool.cpp reduce.cpp resample.cpp reshape.cpp softmax.cpp
  unary.cpp views.cpp)

target_sources(wick PRIVATE
  cpu/batch_norm.cpp cpu/class_loss.cpp cpu/conv.cpp cpu/conv_depthwise.cpp cpu/conv_direct.cpp cpu/conv_direct_weights.cpp
  cpu/conv_im2col.cpp cpu/conv_padded.cpp cpu/conv_winograd.cpp cpu/conv_work.cpp cpu/dropout.cpp
  cpu/panel_product.cpp cpu/panels.cpp cpu/winograd.cpp
  cpu/eigen_gemm.cpp cpu/elementwise.cpp cpu/index.cpp cpu/matmul.cpp cpu/max_pool.cpp cpu/pixel_groups.cpp cpu/reduce.cpp
  cpu/epilogue.cpp cpu/resample.cpp cpu/softmax.cpp)
target_link_libraries(wick PRIVATE Eigen3::Eigen)

if(WICK_HAS_ONEDNN)
  target_sources(wick PRIVATE cpu/onednn_conv.cpp cpu/onednn_gemm.cpp cpu/onednn_signals.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_ONEDNN_INCLUDE})
  target_link_libraries(wick PRIVATE ${WICK_ONEDNN_LIBRARY})
else()
  target_sources(wick PRIVATE cpu/no_onednn.cpp)
endif()

if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE
    cuda/bad_index.cpp cuda/batch_norm.cu cuda/class_loss.cu cuda/conv.cpp cuda/conv_algorithm.cpp
    cuda/conv_batch_norm.cu cuda/conv_kernels.cu cuda/conv_plan.cpp cuda/conv_search.cpp cuda/cudnn.cpp
    cuda/cudnn_batch_norm.cpp cuda/cudnn_legacy.cpp cuda/cudnn_pool.cpp cuda/cudnn_softmax.cpp
    cuda/dropout.cu cuda/elementwise.cu cuda/index.cu cuda/matmul.cpp cuda/max_pool.cu cuda/reduce.cu cuda/epilogue.cu
    cuda/plan_cache.cpp cuda/resample.cu cuda/softmax.cu cuda/versions.cpp)
else()
  target_sources(wick PRIVATE no_cuda.cpp)
endif()

wick_public_headers(version.h)
target_sources(wick PRIVATE version.cpp)
# On this file alone, so that a new version or option compiles nothing else again.
set(build WICK_VERSION="${PROJECT_VERSION}")
foreach(library CURL GLOO NCCL ONEDNN)
  list(APPEND build WICK_HAS_${library}=$<BOOL:${WICK_HAS_${library}}>)
endforeach()
set_property(SOURCE version.cpp TARGET_DIRECTORY wick PROPERTY COMPILE_DEFINITIONS ${build})
if(WICK_HAS_CURL)
  set_property(SOURCE version.cpp TARGET_DIRECTORY wick PROPERTY INCLUDE_DIRECTORIES ${WICK_CURL_INCLUDE})
endif()
