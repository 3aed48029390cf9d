wick_add_tests(ops
  autocast_test.cpp batch_norm_test.cpp binary_test.cpp conv_test.cpp describe_test.cpp dropout_test.cpp
  edge_cases_test.cpp epilogue_test.cpp errors_test.cpp loss_test.cpp matmul_test.cpp pool_test.cpp reduce_test.cpp unary_test.cpp
  views_test.cpp conv_algorithms_test.cpp)
target_sources(ops_tests PRIVATE signals_test.cpp)
wick_test_gpu_targets(ops)
wick_test_gpu_variants(ops)
if(TARGET cuda_emulator)
  target_sources(ops_tests PRIVATE second_path_test.cpp)
endif()

wick_test_instruction_sets(ops -*/cuda_*:SecondPath.* OwnConvolution.*)
add_test(NAME ops.no_winograd COMMAND ops_tests --gtest_brief=1 --gtest_filter=OwnConvolution.IsChosenByShape)
set_tests_properties(ops.no_winograd PROPERTIES ENVIRONMENT WICK_CPU_WINOGRAD=0)
