set(sources apply.cpp choices.cpp form.cpp image_batch_maker.cpp inference.cpp parse.cpp print.cpp tail.cpp
            transforms.cpp cpu/colour.cpp cpu/geometry.cpp cpu/resize.cpp cpu/tail.cpp)
if(WICK_HAS_CUDA)
  list(APPEND sources cuda/tail.cu)
endif()
if(WICK_HAS_NVJPEG)
  list(APPEND sources cuda/gpu_head.cpp cuda/resample.cu cuda/resizing.cpp)
endif()
target_sources(wick PRIVATE ${sources})

# A fused multiply-add rounds once where Pillow rounds twice, and would make pixels depend on the processor.
set_property(SOURCE ${sources} TARGET_DIRECTORY wick PROPERTY COMPILE_OPTIONS
             $<IF:$<COMPILE_LANGUAGE:CUDA>,--fmad=false,-ffp-contract=off>)
wick_sources_know_nvjpeg(wick image_batch_maker.cpp)
