wick_public_headers(
  activation.h attention.h autocast.h batch_norm.h binary.h compare.h conv.h conv1d.h conv_transpose.h cumsum.h
  describe.h dropout.h einsum.h embedding.h index.h interpolate.h loss.h matmul.h normalization.h pad.h pool.h relu.h
  reshape.h size2d.h softmax.h sort.h unary.h)
target_sources(wick PRIVATE
  assign.cpp attention.cpp autocast.cpp batch_norm.cpp bias.cpp binary.cpp broadcast.cpp channel_buffer.cpp
  compare.cpp conv.cpp
  conv1d.cpp conv_batch_norm.cpp conv_checks.cpp conv_max_pool.cpp conv_transpose.cpp cumsum.cpp describe.cpp dropout.cpp einsum.cpp
  embedding.cpp epilogue.cpp filter_cache.cpp image.cpp index.cpp inference.cpp interpolate.cpp loss.cpp matmul.cpp
  normalization.cpp pad.cpp pool.cpp reduce.cpp resample.cpp reshape.cpp softmax.cpp sort.cpp unary.cpp views.cpp)

target_sources(wick PRIVATE
  cpu/attention.cpp cpu/batch_norm.cpp cpu/class_loss.cpp cpu/conv.cpp cpu/conv_batch_norm.cpp cpu/covariance.cpp
  cpu/conv_depthwise.cpp cpu/conv_direct.cpp
  cpu/conv_direct_weights.cpp cpu/conv_im2col.cpp cpu/conv_padded.cpp cpu/conv_winograd.cpp cpu/conv_work.cpp
  cpu/cumsum.cpp cpu/dropout.cpp cpu/eigen_gemm.cpp cpu/elementwise.cpp cpu/epilogue.cpp cpu/group_norm.cpp
  cpu/index.cpp cpu/lines.cpp cpu/matmul.cpp cpu/max_pool.cpp cpu/panel_product.cpp cpu/panels.cpp cpu/pixel_groups.cpp
  cpu/reduce.cpp cpu/resample.cpp cpu/row_norm.cpp cpu/softmax.cpp cpu/sort.cpp cpu/tile.cpp cpu/winograd.cpp
  cpu/conv_pool.cpp cpu/conv_pool_sparse.cpp cpu/conv_pool_thin.cpp cpu/conv_thin.cpp cpu/conv_thin_weights.cpp
  cpu/channel_gates.cpp cpu/folded_epilogue.cpp cpu/packed_depthwise.cpp cpu/packed_direct.cpp cpu/packed_winograd.cpp
  cpu/panel_tiles.cpp cpu/short_product.cpp)
target_sources(wick PRIVATE
  cpu/attention_backward.cpp cpu/attention_scores.cpp cpu/tile_product.cpp cpu/tile_softmax.cpp)
target_link_libraries(wick PRIVATE Eigen3::Eigen)
target_sources(wick PRIVATE scale.cpp cpu/depthwise_strips.cpp cpu/scale.cpp)

target_sources(wick PRIVATE cpu/amx.cpp)
if(WICK_HAS_ONEDNN)
  target_sources(wick PRIVATE
    cpu/onednn_conv.cpp cpu/onednn_gemm.cpp cpu/onednn_matmul.cpp cpu/onednn_primitive.cpp cpu/onednn_signals.cpp)
  target_include_directories(wick SYSTEM PRIVATE ${WICK_ONEDNN_INCLUDE})
  target_link_libraries(wick PRIVATE ${WICK_ONEDNN_LIBRARY})
else()
  target_sources(wick PRIVATE cpu/no_onednn.cpp)
endif()

if(WICK_HAS_CUDA)
  target_sources(wick PRIVATE
    cuda/attention.cu cuda/bad_index.cpp cuda/batch_norm.cu cuda/class_loss.cu cuda/conv.cpp cuda/conv_algorithm.cpp
    cuda/conv_batch_norm.cu cuda/conv_kernels.cu cuda/conv_plan.cpp cuda/conv_search.cpp cuda/cudnn.cpp
    cuda/cudnn_attention.cpp cuda/cudnn_batch_norm.cpp cuda/cudnn_graph.cpp cuda/cudnn_legacy.cpp cuda/cudnn_pool.cpp
    cuda/cudnn_softmax.cpp cuda/cumsum.cu cuda/dropout.cu cuda/elementwise.cu cuda/epilogue.cu cuda/group_norm.cu
    cuda/index.cu cuda/matmul.cpp cuda/max_pool.cu cuda/plan_cache.cpp cuda/reduce.cu cuda/resample.cu cuda/row_norm.cu
    cuda/scale.cu cuda/softmax.cu cuda/sort.cu cuda/versions.cpp)
else()
  target_sources(wick PRIVATE no_cuda.cpp)
endif()

wick_public_headers(version.h)
target_sources(wick PRIVATE version.cpp)
# On this file alone, so that a new version or option compiles nothing else again.
set(build WICK_VERSION="${PROJECT_VERSION}")
foreach(library CURL GLOO HEIF NCCL ONEDNN PARQUET TIFF)
  list(APPEND build WICK_HAS_${library}=$<BOOL:${WICK_HAS_${library}}>)
endforeach()
set_property(SOURCE version.cpp TARGET_DIRECTORY wick PROPERTY COMPILE_DEFINITIONS ${build})
if(WICK_HAS_CURL)
  set_property(SOURCE version.cpp TARGET_DIRECTORY wick PROPERTY INCLUDE_DIRECTORIES ${WICK_CURL_INCLUDE})
endif()
