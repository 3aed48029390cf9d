add_library(test_support STATIC check.cpp expect.cpp files.cpp fixture.cpp target.cpp)
target_include_directories(test_support BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
set_property(SOURCE fixture.cpp PROPERTY COMPILE_DEFINITIONS WICK_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_support PRIVATE wick_under_test fmt::fmt GTest::gtest)
# Its loops visit every element of every result, so unlike the tests it repays a little optimisation.
target_compile_options(test_support PRIVATE -O1)

add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC GTest::gmock)
target_compile_options(test_main PRIVATE -O0)

wick_add_tests(support harness_test.cpp)
wick_test_gpu_targets(support)

function(wick_test_refused_filter name filter pattern)
  add_test(NAME Filters.${name} COMMAND sh -c "\"$0\" \"$1\"; echo status $?" $<TARGET_FILE:support_tests> --gtest_filter=${filter})
  set_tests_properties(Filters.${name} PROPERTIES PASS_REGULAR_EXPRESSION "pattern ${pattern} of .* selects no test.\nstatus 1")
endfunction()

wick_test_refused_filter(EachPatternMustMatch Difference.*:Absent.Test Absent.Test)
wick_test_refused_filter(ExclusionsMustLeaveATest -* [*])
