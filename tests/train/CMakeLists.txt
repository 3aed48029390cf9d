wick_add_tests(train checkpoint_test.cpp classifier_test.cpp events_test.cpp kill_test.cpp metrics_test.cpp
               class_scores_test.cpp mistakes_test.cpp model_state_test.cpp pixel_metrics_test.cpp
               population_test.cpp profile_test.cpp program_test.cpp report_test.cpp resume_test.cpp
               resume_flags_test.cpp run_checks_test.cpp run_test.cpp trainer_test.cpp ../recipes/process.cpp)
target_sources(train_tests PRIVATE sampled_run_test.cpp)
target_link_libraries(train_tests PRIVATE nlohmann_json::nlohmann_json)

add_executable(summary_probe summary_probe.cpp)
target_link_libraries(summary_probe PRIVATE wick)
set_target_properties(summary_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Programs that the tests run, and kill.
foreach(program album bowl toy)
  add_executable(${program} ${program}.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE wick_under_test)
  target_compile_options(${program} PRIVATE -O0)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(train_tests ${program})
endforeach()
set_property(SOURCE kill_test.cpp profile_test.cpp PROPERTY COMPILE_DEFINITIONS TOY_PROGRAM="$<TARGET_FILE:toy>")
set_property(SOURCE resume_flags_test.cpp PROPERTY COMPILE_DEFINITIONS ALBUM_PROGRAM="$<TARGET_FILE:album>")
set_property(SOURCE population_test.cpp PROPERTY COMPILE_DEFINITIONS BOWL_PROGRAM="$<TARGET_FILE:bowl>")
target_sources(train_tests PRIVATE best_test.cpp hangup_test.cpp start_from_run_test.cpp)
set_property(SOURCE hangup_test.cpp PROPERTY COMPILE_DEFINITIONS TOY_PROGRAM="$<TARGET_FILE:toy>"
                                                                 WICK_HAS_GLOO=$<BOOL:${WICK_HAS_GLOO}>)
set_property(SOURCE class_scores_test.cpp pixel_metrics_test.cpp
             PROPERTY COMPILE_DEFINITIONS WICK_HAS_GLOO=$<BOOL:${WICK_HAS_GLOO}>)

if(WICK_HAS_GLOO)
  target_sources(train_tests PRIVATE ranks_test.cpp)
  target_link_libraries(train_tests PRIVATE test_ranks)
  set_property(SOURCE ranks_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  if(WICK_HAS_NCCL)
    wick_add_gpu_run(train seeded */cuda_* CUDA_EMULATOR_DEVICES=3 CUDA_EMULATOR_STREAMS=seeded)
  endif()
endif()

# The parts of a training step. The moving average's kernels are tested with the optimisers'.
wick_add_tests(train_step param_groups_test.cpp step_test.cpp)
wick_test_gpu_targets(train_step)
target_compile_definitions(train_step_tests PRIVATE
  WICK_HAS_GLOO=$<BOOL:${WICK_HAS_GLOO}> WICK_EMULATES_GPU=$<AND:$<BOOL:${WICK_HAS_CUDA}>,$<NOT:$<BOOL:${WICK_TEST_ON_GPU}>>>)
if(WICK_HAS_GLOO)
  target_link_libraries(train_step_tests PRIVATE test_ranks)
endif()
