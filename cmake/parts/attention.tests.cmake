wick_add_tests(attention nn/attention_test.cpp ops/attention_test.cpp ops/einsum_test.cpp ops/matmul_copies_test.cpp
               ops/matmul_test.cpp)
wick_test_gpu_targets(attention)
wick_test_instruction_sets(attention Attention.*/cpu_float32)
if(WICK_HAS_CUDA AND NOT WICK_TEST_ON_GPU)
  target_sources(attention_tests PRIVATE cuda/attention_plans_test.cpp)
endif()
