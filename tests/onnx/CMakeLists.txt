wick_add_tests(onnx export_test.cpp)

# check.py drives it.
add_executable(onnx_probe probe.cpp probe_models.cpp probe_ops.cpp)
target_include_directories(onnx_probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(onnx_probe PRIVATE wick)
target_compile_options(onnx_probe PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
get_source_file_property(families ${PROJECT_SOURCE_DIR}/nn/models/create.cpp TARGET_DIRECTORY wick COMPILE_DEFINITIONS)
target_compile_definitions(onnx_probe PRIVATE ${families})
set_target_properties(onnx_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
