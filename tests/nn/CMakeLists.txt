wick_add_tests(nn init_test.cpp layers_test.cpp module_test.cpp pretrained_test.cpp record_test.cpp
               sequential_test.cpp state_dict_test.cpp unregistered_test.cpp)
wick_test_gpu_targets(nn)
wick_test_gpu_variants(nn)
# Whole models, on the CPU alone.
wick_add_tests(models models_test.cpp)

# pretrained_check.py drives it.
add_executable(pretrained_probe pretrained_probe.cpp)
target_link_libraries(pretrained_probe PRIVATE wick)
target_compile_options(pretrained_probe PRIVATE -O0)
set_target_properties(pretrained_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
