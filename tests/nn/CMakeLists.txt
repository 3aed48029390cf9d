wick_add_tests(nn
  checkpoint_test.cpp conv_forms_test.cpp hooks_test.cpp init_test.cpp layers_test.cpp module_test.cpp
  normalization_test.cpp pretrained_test.cpp record_shapes_test.cpp record_test.cpp sequential_test.cpp
  state_dict_test.cpp unregistered_test.cpp foreign_checkpoints_test.cpp)
target_sources(nn_tests PRIVATE cpu_pairs_test.cpp)
wick_test_instruction_sets(nn ConvPoolPair.*:ConvNormPair.*)
wick_test_gpu_targets(nn)
wick_test_gpu_variants(nn)
# Whole models, on the CPU alone.
wick_add_tests(models auxiliary_heads_test.cpp layouts_test.cpp models_test.cpp transformers_test.cpp)
# They reach each family's miniature.
get_source_file_property(families ${PROJECT_SOURCE_DIR}/nn/models/create.cpp TARGET_DIRECTORY wick COMPILE_DEFINITIONS)
target_compile_definitions(models_tests PRIVATE ${families})

# The checks against PyTorch in this folder drive them.
foreach(probe models_probe pretrained_probe)
  add_executable(${probe} ${probe}.cpp)
  target_link_libraries(${probe} PRIVATE wick)
  target_compile_options(${probe} PRIVATE -O0)
  set_target_properties(${probe} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
