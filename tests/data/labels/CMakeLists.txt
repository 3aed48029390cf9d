wick_add_tests(labels image_list_test.cpp)
target_link_libraries(labels_tests PRIVATE set_files ZLIB::ZLIB)
wick_add_gpu_run(labels seeded */cuda_float32 CUDA_EMULATOR_STREAMS=seeded)
