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
