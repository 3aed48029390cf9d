find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME Layering.TheTreeKeepsTheRules
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layering.py ${PROJECT_SOURCE_DIR}
                 ${WICK_PUBLIC_INCLUDE}/wick)
add_test(NAME Layering.EachRuleCanFail COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/layering_test.py)
set_property(TEST Layering.EachRuleCanFail PROPERTY FAIL_REGULAR_EXPRESSION "Ran 0 tests")

# Each public header must compile alone, with only what a user's program gets.
file(GLOB_RECURSE headers RELATIVE ${WICK_PUBLIC_INCLUDE} ${WICK_PUBLIC_INCLUDE}/*.h)
add_library(lone_headers OBJECT)
foreach(header IN LISTS headers)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  target_sources(lone_headers PRIVATE ${source})
endforeach()
target_link_libraries(lone_headers PRIVATE wick)
target_compile_options(lone_headers PRIVATE -O0)
