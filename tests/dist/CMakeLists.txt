# Link it to run a test as several processes: see ranks.h.
add_library(test_ranks STATIC ranks.cpp)
target_include_directories(test_ranks BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(test_ranks PRIVATE test_support wick_under_test GTest::gtest)
target_compile_options(test_ranks PRIVATE -O0)

# Checks of every collective, for a world on any device.
add_library(test_collectives STATIC collective_checks.cpp)
target_include_directories(test_collectives BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(test_collectives PRIVATE test_support wick_under_test fmt::fmt GTest::gtest)
target_compile_options(test_collectives PRIVATE -O0)

if(WICK_HAS_GLOO)
  wick_add_tests(world world_test.cpp)
  target_link_libraries(world_tests PRIVATE test_collectives test_ranks)
endif()

if(WICK_HAS_NCCL)
  # These hold on any GPU, real or emulated. The schedules have a GPU for each rank; in the test nccl, three share one.
  wick_add_tests(nccl nccl_test.cpp nccl_failure_test.cpp)
  target_link_libraries(nccl_tests PRIVATE test_collectives test_ranks)
  target_compile_definitions(nccl_tests PRIVATE WICK_TEST_ON_GPU=$<BOOL:${WICK_TEST_ON_GPU}>)
  if(NOT WICK_TEST_ON_GPU)
    target_sources(nccl_tests PRIVATE nccl_emulated_test.cpp)
    wick_test_gpu_targets(nccl *-NcclFailure.*)
    set_property(TEST nccl.reverse nccl.seeded APPEND PROPERTY ENVIRONMENT CUDA_EMULATOR_DEVICES=3)
  endif()
endif()
