wick_add_tests(ops
  activation_accuracy_test.cpp assign_test.cpp autocast_test.cpp batch_norm_test.cpp binary_test.cpp
  conv_algorithms_test.cpp conv_test.cpp describe_test.cpp dropout_test.cpp edge_cases_test.cpp embedding_test.cpp
  epilogue_test.cpp errors_test.cpp index_test.cpp loss_test.cpp matmul_test.cpp normalization_test.cpp pieces_test.cpp
  pixel_loss_test.cpp pool_test.cpp reduce_test.cpp resize_test.cpp unary_test.cpp views_test.cpp)
target_sources(ops_tests PRIVATE long_rows_test.cpp scale_test.cpp signals_test.cpp)
wick_test_gpu_targets(ops)
wick_test_gpu_variants(ops)
if(TARGET cuda_emulator)
  target_sources(ops_tests PRIVATE second_path_test.cpp)
endif()

wick_test_instruction_sets(ops -*/cuda_*:SecondPath.* OwnConvolution.*)
add_test(NAME ops.no_winograd COMMAND ops_tests --gtest_brief=1 --gtest_filter=OwnConvolution.IsChosenByShape)
set_tests_properties(ops.no_winograd PROPERTIES ENVIRONMENT WICK_CPU_WINOGRAD=0)

# The linker puts a function of the tests in the place of onednn::uses_amx(), so that the path to AMX runs on any CPU.
get_target_property(library_type wick_under_test TYPE)
if(WICK_HAS_ONEDNN AND library_type STREQUAL STATIC_LIBRARY)
  target_sources(ops_tests PRIVATE amx_test.cpp)
  target_link_options(ops_tests PRIVATE LINKER:--wrap=_ZN4wick3cpu6onednn8uses_amxEv)
  add_test(NAME ops.amx COMMAND ops_tests --gtest_brief=1 --gtest_filter=*/cpu_bfloat16)
  set_tests_properties(ops.amx PROPERTIES ENVIRONMENT WICK_TEST_AMX_PATH=1)
  add_test(NAME ops.amx_declined COMMAND ops_tests --gtest_brief=1 --gtest_filter=AmxPath.*)
  set_tests_properties(ops.amx_declined PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()

wick_add_tests(attention ../nn/attention_test.cpp attention_test.cpp einsum_test.cpp matmul_copies_test.cpp
  remake_test.cpp)
wick_add_gpu_run(attention forward */cuda_*)
# Without the cache each product's workspace is filled anew, so the other schedules run only the tests that reach
# every kernel in a few products.
wick_test_gpu_targets(attention Attention.Dr*/cuda_*)
wick_test_instruction_sets(attention Attention.*/cpu_float32:Attention.*/cpu_bfloat16)
if(TARGET cuda_emulator)
  target_sources(attention_tests PRIVATE ../cuda/attention_plans_test.cpp)
endif()
