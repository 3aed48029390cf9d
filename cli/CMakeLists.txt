# Like a recipe, the tool sees the public headers alone. It also shares the recipes' parser, in args/, and the
# library's ways to tell a file's format, to read its metadata and to show its text.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/wick/tensor/io)
foreach(shared args tensor/io/file_format.h tensor/io/metadata.h tensor/io/utf8.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${shared} ${CMAKE_CURRENT_BINARY_DIR}/include/wick/${shared} SYMBOLIC)
endforeach()

# The library has already taken the target name `wick`.
add_executable(wick-cli check.cpp check_photos.cpp convert.cpp findings.cpp info.cpp inspect.cpp launch.cpp main.cpp
                        predict.cpp text.cpp weight_file.cpp)
set_target_properties(wick-cli PROPERTIES OUTPUT_NAME wick)
target_include_directories(wick-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(wick-cli PRIVATE wick::wick fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
# The time goes into the library, so optimising the tool would only slow its build.
target_compile_options(wick-cli PRIVATE -O0)
