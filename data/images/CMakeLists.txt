target_sources(wick PRIVATE
  bmp.cpp check_files.cpp decode.cpp detect_format.cpp exif.cpp find_splits.cpp folder_index.cpp folder_tree.cpp
  gif.cpp image_cache.cpp image_file.cpp image_folder.cpp jpeg.cpp png.cpp pnm.cpp split_name.cpp webp.cpp
  write_image.cpp)
target_link_libraries(wick PRIVATE GIF::GIF JPEG::JPEG PNG::PNG PkgConfig::WebP)
target_sources(wick PRIVATE pixel_lease.cpp)

# The sources of a format whose library is optional, and is loaded at its first use.
function(wick_add_image_format name)
  string(TOLOWER ${name} lower)
  if(NOT WICK_HAS_${name})
    target_sources(wick PRIVATE no_${lower}.cpp)
    return()
  endif()
  target_sources(wick PRIVATE ${ARGN})
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY wick PROPERTY INCLUDE_DIRECTORIES ${WICK_${name}_INCLUDE})
  cmake_path(GET WICK_${name}_LIBRARY PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    wick_loads_later(${WICK_${name}_LIBRARY})
  endif()
endfunction()
wick_add_image_format(HEIF heif.cpp)
wick_add_image_format(TIFF tiff.cpp tiff_page.cpp)

target_sources(wick PRIVATE image_files.cpp image_index.cpp image_list.cpp packed_files.cpp)

if(WICK_HAS_NVJPEG)
  target_sources(wick PRIVATE cuda/jpeg_decoder.cpp)
  wick_sources_know_nvjpeg(wick cuda/jpeg_decoder.cpp)
  wick_loads_later(${WICK_NVJPEG_LIBRARY})
endif()
