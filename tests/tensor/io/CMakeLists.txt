wick_add_tests(io archive_test.cpp file_test.cpp formats_test.cpp pickle_test.cpp shards_test.cpp)

# cross_check.py drives it.
add_executable(file_probe file_probe.cpp)
target_include_directories(file_probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(file_probe PRIVATE wick)
set_target_properties(file_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
