# Fetches Wick, and fails if that adds anything to this project but the library.
include(FetchContent)
enable_testing()

# The cache entries that steer a whole build, as NAME=VALUE. Enabling CUDA and finding threads must add their own.
function(settings result)
  get_cmake_property(names CACHE_VARIABLES)
  list(FILTER names INCLUDE REGEX "^(BUILD|CMAKE|CPACK)_")
  list(FILTER names EXCLUDE REGEX "^CMAKE_(CUDA|HAVE)_")
  foreach(name IN LISTS names)
    list(APPEND entries "${name}=$CACHE{${name}}")
  endforeach()
  set(${result} "${entries}" PARENT_SCOPE)
endfunction()

function(targets_under folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    targets_under(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

settings(before)
# With Makefiles and these folders, the compiler sees the paths of a checkout's own build, whose objects ccache has.
FetchContent_Declare(wick GIT_REPOSITORY ${FETCH_FROM} GIT_TAG main
                     SOURCE_DIR ${PROJECT_BINARY_DIR}/wick BINARY_DIR ${PROJECT_BINARY_DIR}/wick/build
                     PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build)
FetchContent_MakeAvailable(wick)

settings(changed)
list(REMOVE_ITEM changed ${before})
if(changed)
  message(FATAL_ERROR "Wick changed the cache: ${changed}")
endif()

targets_under(${wick_SOURCE_DIR} targets)
if(NOT targets STREQUAL "wick")
  message(FATAL_ERROR "Wick added the targets ${targets}")
endif()
