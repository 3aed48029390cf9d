find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# The tests' Wick. By default its GPU is the emulator: the very same host objects, with the kernels built by g++ and
# NVIDIA's functions bound by the linker.
if(WICK_HAS_CUDA AND NOT WICK_TEST_ON_GPU)
  add_subdirectory(cuda_emulator)
  add_library(wick_under_test STATIC "$<FILTER:$<TARGET_OBJECTS:wick>,EXCLUDE,(\\.cu|/nvidia_library\\.cpp)\\.o$>"
              cuda/linked_functions.cpp)
  set_property(SOURCE cuda/linked_functions.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  wick_sources_know_nvjpeg(wick_under_test cuda/linked_functions.cpp)
  get_target_property(kernels wick SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  wick_emulate_cuda_sources(wick_under_test ${kernels})
  get_target_property(libraries wick LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX cudart)
  target_link_libraries(wick_under_test PRIVATE ${libraries})
  target_include_directories(wick_under_test BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
  target_include_directories(wick_under_test PUBLIC ${WICK_PUBLIC_INCLUDE})
  target_compile_options(wick_under_test PRIVATE -O1)
else()
  add_library(wick_under_test ALIAS wick)
endif()

# Adds the program NAME_tests. Tests see the internal headers, and include each other as "tests/...".
# ctest runs whole programs, because each process pays for loading cuDNN and cuBLASLt. The test NAME is all but
# the GPU's targets.
function(wick_add_tests name)
  add_executable(${name}_tests ${ARGN})
  target_include_directories(${name}_tests BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_tests PRIVATE test_support wick_under_test fmt::fmt rapidcheck test_main)
  # The time goes into the library, so optimising the tests would only slow their build.
  target_compile_options(${name}_tests PRIVATE -O0)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=-*/cuda_*)
endfunction()

# Adds the test NAME.LABEL. Variables for the emulator follow the filter.
function(wick_add_gpu_run name label filter)
  if(NOT WICK_HAS_CUDA)
    return()
  endif()
  add_test(NAME ${name}.${label} COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=${filter})
  if(NOT WICK_TEST_ON_GPU)
    set_tests_properties(${name}.${label} PROPERTIES ENVIRONMENT "${ARGN}")
  endif()
endfunction()

# Runs the GPU's plain targets in NAME_tests under each of the emulator's schedules. With * after the name it
# runs the whole program, for which the test NAME is the first schedule.
function(wick_test_gpu_targets name)
  set(filter ${ARGN})
  if(NOT filter)
    set(filter */cuda_float32:*/cuda_bfloat16)
    wick_add_gpu_run(${name} forward ${filter})
  endif()
  if(WICK_TEST_ON_GPU)
    return()
  endif()
  # On so small a card each thread goes round its loop, and without the cache each tensor has its own red zones.
  wick_add_gpu_run(${name} reverse ${filter}
    CUDA_EMULATOR_THREADS=reverse CUDA_EMULATOR_STREAMS=early CUDA_EMULATOR_MULTIPROCESSORS=1 WICK_NO_CACHE=1)
  wick_add_gpu_run(${name} seeded ${filter}
    CUDA_EMULATOR_THREADS=seeded CUDA_EMULATOR_STREAMS=seeded CUDA_EMULATOR_MATMUL_HEURISTIC=0)
endfunction()

# The variants differ in their library calls, so one schedule serves. Without the cache, the size of each
# operand is checked.
function(wick_test_gpu_variants name)
  wick_add_gpu_run(${name} variants */cuda_*_* CUDA_EMULATOR_THREADS=seeded WICK_NO_CACHE=1)
endfunction()

# On x86 the CPU's kernels are compiled once for each instruction set, and the test NAME runs only the widest. This adds
# NAME.avx2 and NAME.baseline. The baseline also leaves out the patterns that follow the filter, which need AVX2.
function(wick_test_instruction_sets name filter)
  if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    return()
  endif()
  foreach(isa avx2 baseline)
    add_test(NAME ${name}.${isa} COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(${name}.${isa} PROPERTIES ENVIRONMENT WICK_CPU_ISA=${isa})
    string(JOIN : filter ${filter} ${ARGN})
  endforeach()
endfunction()

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(autograd)
add_subdirectory(tensor)
add_subdirectory(ops)
add_subdirectory(nn)
add_subdirectory(optim)
add_subdirectory(data)
add_subdirectory(dist)
add_subdirectory(fetch)
add_subdirectory(train)
add_subdirectory(onnx)
add_subdirectory(inference)
if(WICK_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(recipes)
endif()
if(WICK_HAS_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(docs)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)
add_subdirectory(layering)
add_subdirectory(bundle)
add_subdirectory(package)
