add_library(set_files STATIC set_files.cpp)
target_include_directories(set_files BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(set_files PRIVATE test_support LibArchive::LibArchive)
target_compile_options(set_files PRIVATE -O0)

wick_add_tests(sets cifar_test.cpp csv_test.cpp mnist_csv_test.cpp mnist_test.cpp)
target_link_libraries(sets_tests PRIVATE set_files)
wick_test_instruction_sets(sets Cifar.Reads*)

# cross_check.py drives it.
add_executable(sets_probe sets_probe.cpp)
target_include_directories(sets_probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(sets_probe PRIVATE wick)
target_compile_options(sets_probe PRIVATE -O0)
set_target_properties(sets_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
