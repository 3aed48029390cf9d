# A program of its own, since the preset `races` builds it.
wick_add_tests(inference classifier_test.cpp model_test.cpp)
get_source_file_property(families ${PROJECT_SOURCE_DIR}/nn/models/create.cpp TARGET_DIRECTORY wick COMPILE_DEFINITIONS)
set_property(SOURCE model_test.cpp PROPERTY COMPILE_DEFINITIONS ${families})
wick_test_instruction_sets(inference Inference.*)
