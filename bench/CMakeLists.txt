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
