# A user's project. It fetches Wick if FETCH_FROM is a git URL, and otherwise finds an installed one.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

if(FETCH_FROM)
  include(fetch.cmake)
else()
  find_package(wick 0.1 REQUIRED)
  # Large projects come to it more than once.
  find_package(wick REQUIRED)
endif()

add_library(training OBJECT train.cpp)
set_target_properties(training PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(training PRIVATE wick::wick)

add_executable(program main.cpp $<TARGET_OBJECTS:training>)
target_link_libraries(program PRIVATE wick::wick)

# It takes in every object of a static Wick, so a library that the package forgets fails the link.
add_library(plugin SHARED $<TARGET_OBJECTS:training>)
target_link_libraries(plugin PRIVATE -Wl,--whole-archive $<TARGET_FILE:wick::wick> -Wl,--no-whole-archive wick::wick)
target_link_options(plugin PRIVATE LINKER:--no-undefined)

add_executable(program-with-plugin main.cpp)
target_link_libraries(program-with-plugin PRIVATE plugin)
