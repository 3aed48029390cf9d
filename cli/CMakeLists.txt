# Like a recipe, the tool sees the public headers alone. The library has already taken the target name `wick`.
add_executable(wick-cli launch.cpp main.cpp)
set_target_properties(wick-cli PROPERTIES OUTPUT_NAME wick)
target_link_libraries(wick-cli PRIVATE wick::wick CLI11::CLI11)
# CLI11 is slow to optimise, and no time is spent in it.
target_compile_options(wick-cli PRIVATE -O0)
