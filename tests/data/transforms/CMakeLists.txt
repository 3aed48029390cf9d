wick_add_tests(transforms batch_maker_test.cpp choices_test.cpp parse_test.cpp values_test.cpp)
wick_test_gpu_targets(transforms)
if(WICK_HAS_CUDA AND NOT WICK_TEST_ON_GPU)
  target_sources(transforms_tests PRIVATE traffic_test.cpp)
  wick_add_gpu_run(transforms traffic Traffic.*)
endif()

# The loops are compiled once for each instruction set.
foreach(isa baseline avx2)
  add_test(NAME transforms.${isa} COMMAND transforms_tests --gtest_brief=1 --gtest_filter=Transforms.*:*Pipelines*/cpu_*)
  set_tests_properties(transforms.${isa} PROPERTIES ENVIRONMENT WICK_CPU_ISA=${isa})
endforeach()
