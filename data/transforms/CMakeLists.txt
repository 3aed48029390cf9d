set(sources
  affine.cpp apply.cpp auto_augment.cpp eval_transform.cpp fused_transform.cpp image_batch_maker.cpp mask.cpp
  random_params.cpp serialization.cpp shape_inference.cpp transforms.cpp cpu/colour.cpp cpu/fused_kernel.cpp
  cpu/geometry.cpp cpu/levels.cpp cpu/resize.cpp cpu/warp.cpp)
if(WICK_HAS_CUDA)
  list(APPEND sources cuda/fused_kernel.cu)
endif()
if(WICK_HAS_NVJPEG)
  list(APPEND sources cuda/gpu_decode.cpp cuda/resample.cu cuda/resized_crop.cpp)
endif()
target_sources(wick PRIVATE ${sources})

# A fused multiply-add rounds once where Pillow rounds twice, and would make pixels depend on the processor.
set_property(SOURCE ${sources} TARGET_DIRECTORY wick PROPERTY COMPILE_OPTIONS
             $<IF:$<COMPILE_LANGUAGE:CUDA>,--fmad=false,-ffp-contract=off>)
wick_sources_know_nvjpeg(wick image_batch_maker.cpp)
