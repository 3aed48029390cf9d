wick_add_tests(layers
  data/images/write_image_test.cpp nn/checkpoint_test.cpp nn/conv_forms_test.cpp nn/hooks_test.cpp
  ops/pixel_loss_test.cpp ops/resize_test.cpp train/pixel_metrics_test.cpp)
set_property(SOURCE train/pixel_metrics_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_GLOO=$<BOOL:${WICK_HAS_GLOO}>)
if(WICK_HAS_GLOO)
  target_sources(layers_tests PRIVATE dist/recomputation_test.cpp dist/replicas.cpp)
  target_link_libraries(layers_tests PRIVATE test_ranks)
  set_property(SOURCE dist/replicas.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
endif()
wick_test_gpu_targets(layers)

# In examples/CMakeLists.txt this is one call of wick_add_example.
add_executable(example-unet ${PROJECT_SOURCE_DIR}/examples/unet.cpp)
target_link_libraries(example-unet PRIVATE wick::wick)
target_compile_options(example-unet PRIVATE -O0)
add_test(NAME Examples.unet COMMAND example-unet)
set_tests_properties(Examples.unet PROPERTIES PASS_REGULAR_EXPRESSION "mean IoU: 0\\.9[0-9]*\nwrote mask.png\n$"
                                              ENVIRONMENT OMP_NUM_THREADS=1)
