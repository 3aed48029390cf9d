# dist/scaling.py drives it.
add_executable(wick-bench-step dist/step.cpp)
target_link_libraries(wick-bench-step PRIVATE wick::wick)
target_compile_options(wick-bench-step PRIVATE -O0)

add_executable(wick-bench-loading data/loading.cpp)
target_link_libraries(wick-bench-loading PRIVATE wick::wick)
target_compile_options(wick-bench-loading PRIVATE -O1)

# dist/all_reduce.py drives it.
add_executable(wick-bench-all-reduce dist/all_reduce.cpp)
target_link_libraries(wick-bench-all-reduce PRIVATE wick::wick)
target_compile_options(wick-bench-all-reduce PRIVATE -O1)

# A net that no kernel was tuned for. compare.py runs it beside pytorch/vgg.py.
add_executable(wick-vgg vgg.cpp)
target_link_libraries(wick-vgg PRIVATE wick::wick)
target_compile_options(wick-vgg PRIVATE -O0)

# compare.py runs it beside pytorch/resnet50.py.
add_executable(wick-resnet50 resnet50.cpp)
target_link_libraries(wick-resnet50 PRIVATE wick::wick)
target_compile_options(wick-resnet50 PRIVATE -O0)

add_executable(wick-bench-capture capture.cpp)
target_link_libraries(wick-bench-capture PRIVATE wick::wick)
target_compile_options(wick-bench-capture PRIVATE -O0)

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

# It links like any user's program, so it sees the public headers alone.
add_executable(wick-bench kernels/main.cpp kernels/models.cpp kernels/peak.cpp kernels/products.cpp kernels/rows.cpp
                          kernels/streaming.cpp)
target_link_libraries(wick-bench PRIVATE wick::wick benchmark::benchmark OpenMP::OpenMP_CXX)
# The time goes into the library.
target_compile_options(wick-bench PRIVATE -O1)
# A sanitizer would time its own checks.
set_property(SOURCE kernels/peak.cpp PROPERTY COMPILE_OPTIONS -O3 -fno-sanitize=all)
