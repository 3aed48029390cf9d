target_sources(wick PRIVATE
  composed.cpp find_images.cpp image_lookup.cpp label_cells.cpp label_columns.cpp label_files.cpp labelled_splits.cpp
  name_labels.cpp open_images.cpp parquet_sets.cpp web_dataset.cpp)
target_include_directories(wick SYSTEM PRIVATE ${WICK_UTF8PROC_INCLUDE})
target_link_libraries(wick PRIVATE ${WICK_UTF8PROC_LIBRARY})

# Arrow is four times Wick's size, so it hangs on a module that is loaded at the first Parquet file.
set(module wick-parquet-${PROJECT_VERSION})
file(CONFIGURE OUTPUT ${WICK_INTERNAL_INCLUDE}/wick_parquet.h CONTENT [[
#cmakedefine01 WICK_HAS_PARQUET
#define WICK_PARQUET_MODULE "lib@module@.so"
]])
if(WICK_HAS_PARQUET)
  add_library(wick-parquet MODULE parquet/arrow_file.cpp)
  target_include_directories(wick-parquet PRIVATE ${WICK_INTERNAL_INCLUDE})
  target_include_directories(wick-parquet SYSTEM PRIVATE ${WICK_PARQUET_INCLUDE})
  target_link_libraries(wick-parquet PRIVATE ${WICK_PARQUET_LIBRARY} ${WICK_ARROW_LIBRARY})
  # The time goes into Arrow.
  target_compile_options(wick-parquet PRIVATE -O0)
  cmake_path(GET WICK_PARQUET_LIBRARY PARENT_PATH arrow_folder)
  set_target_properties(wick-parquet PROPERTIES OUTPUT_NAME ${module} INSTALL_RPATH ${arrow_folder})
  add_dependencies(wick wick-parquet)
  target_link_directories(wick PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
endif()
target_link_libraries(wick PRIVATE ${CMAKE_DL_LIBS})
