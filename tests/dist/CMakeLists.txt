# Link it to run a test as several processes: see ranks.h.
add_library(test_ranks STATIC ranks.cpp)
target_include_directories(test_ranks BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(test_ranks PRIVATE test_support wick_under_test GTest::gtest)
target_compile_options(test_ranks PRIVATE -O0)

# Checks of every collective, for a world on any device.
add_library(test_collectives STATIC collective_checks.cpp)
target_include_directories(test_collectives BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
target_link_libraries(test_collectives PRIVATE test_support wick_under_test fmt::fmt GTest::gtest)
target_compile_options(test_collectives PRIVATE -O1)

if(WICK_HAS_GLOO)
  wick_add_tests(world connect_test.cpp failure_test.cpp shard_test.cpp world_test.cpp)
  target_link_libraries(world_tests PRIVATE test_collectives test_ranks)
  target_include_directories(world_tests SYSTEM PRIVATE ${WICK_GLOO_INCLUDE})
endif()

if(WICK_HAS_NCCL)
  # These hold on any GPU, real or emulated. The schedules have a GPU for each rank; in the test nccl, three share one.
  wick_add_tests(nccl nccl_test.cpp nccl_failure_test.cpp)
  target_link_libraries(nccl_tests PRIVATE test_collectives test_ranks)
  target_compile_definitions(nccl_tests PRIVATE WICK_TEST_ON_GPU=$<BOOL:${WICK_TEST_ON_GPU}>)
  if(NOT WICK_TEST_ON_GPU)
    target_sources(nccl_tests PRIVATE nccl_emulated_test.cpp)
    wick_test_gpu_targets(nccl *-NcclFailure.*:NcclExit.*)
    set_property(TEST nccl.reverse nccl.seeded APPEND PROPERTY ENVIRONMENT CUDA_EMULATOR_DEVICES=3)
  endif()
endif()

if(WICK_HAS_GLOO)
  wick_add_tests(parallel reducer_test.cpp data_parallel_test.cpp replicas.cpp sync_batch_norm_test.cpp
                 recomputation_test.cpp trace_test.cpp)
  target_link_libraries(parallel_tests PRIVATE test_ranks nlohmann_json::nlohmann_json)
  set_property(SOURCE replicas.cpp PROPERTY COMPILE_DEFINITIONS WICK_HAS_NCCL=$<BOOL:${WICK_HAS_NCCL}>)
  if(WICK_HAS_NCCL AND NOT WICK_TEST_ON_GPU)
    target_sources(parallel_tests PRIVATE reducer_emulated_test.cpp)
    wick_add_gpu_run(parallel forward */cuda_* CUDA_EMULATOR_DEVICES=3)
    wick_add_gpu_run(parallel seeded JoinedBatch.*/cuda_2:SyncBatchNorm.Parts*/cuda_*
      CUDA_EMULATOR_THREADS=seeded CUDA_EMULATOR_STREAMS=seeded WICK_NO_CACHE=1)
  endif()

  # ddp_check.py drives it.
  add_executable(ddp_probe ddp_probe.cpp)
  target_link_libraries(ddp_probe PRIVATE wick)
  target_compile_options(ddp_probe PRIVATE -O0)
  set_target_properties(ddp_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
add_subdirectory(launch)
