wick_add_tests(shapes
  nn/record_shapes_test.cpp ops/assign_test.cpp ops/index_test.cpp ops/pieces_test.cpp tensor/copy_test.cpp)
wick_test_gpu_targets(shapes)
wick_test_gpu_variants(shapes)
