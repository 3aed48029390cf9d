# Headers sit beside their sources but are included as "wick/FOLDER/NAME.h". Two trees of links give them
# that prefix: one with the public headers alone, for users, and one with whole folders, for Wick itself.

set(WICK_PUBLIC_INCLUDE ${PROJECT_BINARY_DIR}/include)
set(WICK_INTERNAL_INCLUDE ${PROJECT_BINARY_DIR}/internal)

# Start afresh, so that a header that is no longer public disappears.
file(REMOVE_RECURSE ${WICK_PUBLIC_INCLUDE}/wick)
file(MAKE_DIRECTORY ${WICK_INTERNAL_INCLUDE}/wick)

function(wick_add_folder folder)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${WICK_INTERNAL_INCLUDE}/wick/${folder} SYMBOLIC)
  add_subdirectory(${folder})
endfunction()

function(wick_public_headers)
  foreach(header IN LISTS ARGN)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${header})
    get_filename_component(folder ${WICK_PUBLIC_INCLUDE}/wick/${path} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${WICK_PUBLIC_INCLUDE}/wick/${path} SYMBOLIC)
    set_property(TARGET wick APPEND PROPERTY WICK_PUBLIC_HEADERS ${path})
  endforeach()
endfunction()
