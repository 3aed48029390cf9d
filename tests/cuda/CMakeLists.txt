# These hold on any GPU, real or emulated.
wick_add_tests(cuda graph_test.cpp loader_test.cpp models.cpp runtime_test.cpp training_test.cpp)
if(WICK_TEST_ON_GPU)
  return()
endif()
wick_test_gpu_targets(cuda *)

# The emulator does not see nvcc's code, and a small change to this kernel can lose its 16-byte stores.
add_test(NAME GeneratedCode.OptimisersStoreWholePacks
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -ptx -o /dev/stdout
                 "-I$<JOIN:$<TARGET_PROPERTY:wick,INCLUDE_DIRECTORIES>,;-I>" ${PROJECT_SOURCE_DIR}/optim/cuda/kernels.cu
         COMMAND_EXPAND_LISTS)
set_tests_properties(GeneratedCode.OptimisersStoreWholePacks PROPERTIES PASS_REGULAR_EXPRESSION "st\\.global\\.v4\\.[fb]32")

# These need the emulator's counters and controls.
wick_add_tests(cuda_emulated counters_test.cpp faults_test.cpp models.cpp)
target_link_libraries(cuda_emulated_tests PRIVATE nlohmann_json::nlohmann_json)

if(WICK_PROGRAMS)
  add_executable(emulated-mnist ${PROJECT_SOURCE_DIR}/recipes/mnist.cpp)
  target_link_libraries(emulated-mnist PRIVATE wick_under_test)
  target_compile_options(emulated-mnist PRIVATE -O0)
  set_target_properties(emulated-mnist PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_sources(cuda_emulated_tests PRIVATE recipe_test.cpp ../recipes/process.cpp)
  target_compile_definitions(cuda_emulated_tests PRIVATE EMULATED_MNIST="$<TARGET_FILE:emulated-mnist>")
  add_dependencies(cuda_emulated_tests emulated-mnist)

  target_sources(cuda_emulated_tests PRIVATE libraries_test.cpp)
  set_property(SOURCE libraries_test.cpp PROPERTY COMPILE_DEFINITIONS
    WICK_MNIST="$<TARGET_FILE:wick-mnist>" WICK_LIBRARIES="$<TARGET_FILE:wick-libraries>"
    OTHER_LIBRARY="$<TARGET_FILE:ZLIB::ZLIB>" WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  add_dependencies(cuda_emulated_tests wick-mnist wick-libraries)

  # Apart, since one schedule is all that there is time for.
  wick_add_tests(cuda_recipes large_recipes_test.cpp ../recipes/process.cpp)
  target_link_libraries(cuda_recipes_tests PRIVATE nlohmann_json::nlohmann_json small_recipes)
endif()
