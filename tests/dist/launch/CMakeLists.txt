add_executable(launch_probe probe.cpp)
target_include_directories(launch_probe BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE})
target_link_libraries(launch_probe PRIVATE wick fmt::fmt)
target_compile_options(launch_probe PRIVATE -O0)
set_target_properties(launch_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

wick_add_tests(launch environment_test.cpp protocol_test.cpp rendezvous_test.cpp store_test.cpp)
if(WICK_PROGRAMS)
  target_sources(launch_tests PRIVATE launch_test.cpp)
  set_property(SOURCE launch_test.cpp PROPERTY COMPILE_DEFINITIONS WICK_TOOL="$<TARGET_FILE:wick-cli>"
                                                                   WICK_PROBE="$<TARGET_FILE:launch_probe>")
  add_dependencies(launch_tests launch_probe wick-cli)
endif()
