# ops/dropout_test.cpp is in ops_tests too.
wick_add_tests(norm nn/normalization_test.cpp ops/activation_accuracy_test.cpp ops/dropout_test.cpp
               ops/embedding_test.cpp ops/normalization_test.cpp)
wick_test_gpu_targets(norm)
wick_test_instruction_sets(norm -*/cuda_*)
