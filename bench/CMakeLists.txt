# Each links as a user's program does, so it sees only the public headers. Its time goes into the library.
function(wick_add_benchmark name optimisation)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE wick::wick)
  target_compile_options(${name} PRIVATE ${optimisation})
endfunction()

wick_add_benchmark(wick-bench-step -O0 dist/step.cpp)
wick_add_benchmark(wick-bench-loading -O1 data/loading.cpp)
wick_add_benchmark(wick-bench-all-reduce -O1 dist/all_reduce.cpp)
wick_add_benchmark(wick-bench-capture -O0 capture.cpp)
wick_add_benchmark(wick-bench-inference -O0 inference.cpp)
wick_add_benchmark(wick-vgg -O0 vgg.cpp)
wick_add_benchmark(wick-model -O0 model.cpp)

# `compare.py profile` has the driver load it into a recipe.
if(WICK_HAS_CUDA)
  set(cupti_places ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI)
  find_path(WICK_CUPTI_INCLUDE cupti.h HINTS ${cupti_places} PATH_SUFFIXES include NO_DEFAULT_PATH)
  find_library(WICK_CUPTI_LIBRARY cupti HINTS ${cupti_places} PATH_SUFFIXES lib64 NO_DEFAULT_PATH)
  if(WICK_CUPTI_INCLUDE AND WICK_CUPTI_LIBRARY)
    add_library(wick-kernel-log MODULE kernel_log.cpp)
    target_include_directories(wick-kernel-log SYSTEM PRIVATE ${WICK_CUPTI_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
    target_link_libraries(wick-kernel-log PRIVATE ${WICK_CUPTI_LIBRARY})
    set_target_properties(wick-kernel-log PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  else()
    message(STATUS "Wick: wick-kernel-log off (the CUDA toolkit has no CUPTI)")
  endif()
endif()

find_package(benchmark 1.7 QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Wick: wick-bench off (Google Benchmark 1.7 was not found: install libbenchmark-dev)")
  return()
endif()

wick_add_benchmark(wick-bench -O1
  kernels/main.cpp kernels/models.cpp kernels/peak.cpp kernels/products.cpp kernels/rows.cpp kernels/streaming.cpp)
target_link_libraries(wick-bench PRIVATE benchmark::benchmark OpenMP::OpenMP_CXX)
# A sanitizer would time its own checks.
set_property(SOURCE kernels/peak.cpp PROPERTY COMPILE_OPTIONS -O3 -fno-sanitize=all)
