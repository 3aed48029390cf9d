wick_add_tests(data loader_test.cpp mnist_test.cpp)
target_link_libraries(data_tests PRIVATE ZLIB::ZLIB)
add_subdirectory(images)
add_subdirectory(transforms)
