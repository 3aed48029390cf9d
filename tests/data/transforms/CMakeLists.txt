wick_add_tests(transforms augment_test.cpp batch_maker_test.cpp random_params_test.cpp serialization_test.cpp
               values_test.cpp)
wick_test_gpu_targets(transforms)
if(WICK_HAS_CUDA AND NOT WICK_TEST_ON_GPU)
  target_sources(transforms_tests PRIVATE traffic_test.cpp)
  wick_add_gpu_run(transforms traffic Traffic.*)
endif()
wick_test_instruction_sets(transforms -*/cuda_*:Traffic.*)
