find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(python ${Python3_EXECUTABLE} -B)

add_test(NAME Docs.LinksResolveAndHeadersAreListed
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR} ${WICK_PUBLIC_INCLUDE}/wick)
add_test(NAME Docs.EachCheckCanFail COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/checks_test.py)

# Each complete program in the manual becomes docs-PAGE-NAME. A build that finds a page changed extracts them again.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract.py pages.py)
execute_process(COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py ${CMAKE_CURRENT_BINARY_DIR} ${pages}
                OUTPUT_VARIABLE sources COMMAND_ERROR_IS_FATAL ANY)
foreach(source IN LISTS sources)
  string(REGEX REPLACE ".*/([^/]+)/([^/]+)\\.cpp$" "docs-\\1-\\2" program ${source})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE wick::wick)
  target_compile_options(${program} PRIVATE -O0)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_test(NAME Docs.ProgramsTrain COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/programs_test.py)
set_property(TEST Docs.EachCheckCanFail Docs.ProgramsTrain PROPERTY FAIL_REGULAR_EXPRESSION "Ran 0 tests")
# A machine with one GPU could not give each of two ranks its own.
set_property(TEST Docs.ProgramsTrain PROPERTY ENVIRONMENT
             PROGRAMS=${CMAKE_CURRENT_BINARY_DIR} CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1)
if(WICK_PROGRAMS AND WICK_HAS_GLOO)
  set_property(TEST Docs.ProgramsTrain APPEND PROPERTY ENVIRONMENT LAUNCHER=$<TARGET_FILE:wick-cli>)
endif()
