wick_add_tests(attention nn/attention_test.cpp ops/attention_test.cpp ops/einsum_test.cpp ops/matmul_copies_test.cpp)
wick_add_gpu_run(attention forward */cuda_*)
# Without the cache each product's workspace is filled anew, so the other schedules run only the tests that reach
# every kernel in a few products.
wick_test_gpu_targets(attention Attention.Dr*/cuda_*)
wick_test_instruction_sets(attention Attention.*/cpu_float32:Attention.*/cpu_bfloat16)
if(TARGET cuda_emulator)
  target_sources(attention_tests PRIVATE cuda/attention_plans_test.cpp)
endif()
