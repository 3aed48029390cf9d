wick_add_tests(tensor
  allocator_test.cpp cgroup_test.cpp copy_test.cpp creation_test.cpp print_test.cpp random_test.cpp strides_test.cpp)
wick_test_gpu_targets(tensor)
wick_test_instruction_sets(tensor -*/cuda_*:Contention.*)
# Clang's OpenMP yields where GCC's sleeps.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_sources(tensor_tests PRIVATE contention_test.cpp)
endif()
add_subdirectory(io)
