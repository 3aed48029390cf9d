# The tests of models reach each family's miniature.
get_source_file_property(model_families ${PROJECT_SOURCE_DIR}/nn/models/create.cpp TARGET_DIRECTORY wick COMPILE_DEFINITIONS)
target_compile_definitions(models_tests PRIVATE ${model_families})

# models_check.py drives it.
add_executable(models_probe nn/models_probe.cpp)
target_link_libraries(models_probe PRIVATE wick)
target_compile_options(models_probe PRIVATE -O0)
set_target_properties(models_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
