wick_add_tests(images find_splits_test.cpp image_folder_test.cpp read_image_test.cpp write_image_test.cpp)
target_link_libraries(images_tests PRIVATE ZLIB::ZLIB)
target_sources(images_tests PRIVATE more_formats_test.cpp)
set_property(SOURCE more_formats_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_HEIF=$<BOOL:${WICK_HAS_HEIF}>
                                                                       WICK_HAS_TIFF=$<BOOL:${WICK_HAS_TIFF}>)

# cross_check.py drives it.
add_executable(image_probe image_probe.cpp)
target_include_directories(image_probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(image_probe PRIVATE wick_under_test)
set_target_properties(image_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
