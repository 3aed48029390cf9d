wick_add_tests(data folder_loader_test.cpp loader_test.cpp subset_test.cpp workers_test.cpp)
add_subdirectory(images)
add_subdirectory(transforms)
add_subdirectory(sets)
