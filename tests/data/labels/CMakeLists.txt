wick_add_tests(labels image_list_test.cpp label_files_test.cpp packed_test.cpp)
target_link_libraries(labels_tests PRIVATE set_files)
set_property(SOURCE packed_test.cpp PROPERTY COMPILE_DEFINITIONS PARQUET_FILES="${CMAKE_CURRENT_SOURCE_DIR}/parquet")
# Under a sanitizer, dlopen does not search a program's own path.
set_tests_properties(labels PROPERTIES ENVIRONMENT_MODIFICATION
                     LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/data/labels)
wick_add_gpu_run(labels seeded */cuda_float32 CUDA_EMULATOR_STREAMS=seeded)
target_link_directories(labels_tests PRIVATE ${PROJECT_BINARY_DIR}/data/labels)
