wick_add_tests(transformers nn/transformers_test.cpp)

add_executable(example-vit ${PROJECT_SOURCE_DIR}/examples/vit.cpp)
target_link_libraries(example-vit PRIVATE wick::wick)
target_compile_options(example-vit PRIVATE -O0)
add_test(NAME Examples.vit COMMAND example-vit)
set_tests_properties(Examples.vit PROPERTIES PASS_REGULAR_EXPRESSION "^right answers: (19[0-9]|200) of 200\n$"
                                             ENVIRONMENT OMP_NUM_THREADS=1)
