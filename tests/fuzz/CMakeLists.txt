# Adds the libFuzzer program fuzz-NAME, from NAME.cpp. Other builds only compile it, so that it cannot rot.
function(wick_add_fuzzer name)
  if(WICK_FUZZ)
    add_executable(fuzz-${name} ${name}.cpp)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${name}.cpp)
    target_compile_options(fuzz-${name} PRIVATE -O0)
  endif()
  target_include_directories(fuzz-${name} BEFORE PRIVATE ${WICK_INTERNAL_INCLUDE} ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz-${name} PRIVATE wick fmt::fmt)
endfunction()

wick_add_fuzzer(image)
