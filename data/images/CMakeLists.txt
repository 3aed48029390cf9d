target_sources(wick PRIVATE
  bmp.cpp check_files.cpp decode.cpp detect_format.cpp exif.cpp find_splits.cpp folder_index.cpp folder_tree.cpp
  gif.cpp image_cache.cpp image_file.cpp image_folder.cpp jpeg.cpp png.cpp pnm.cpp split_name.cpp webp.cpp
  write_image.cpp)
target_link_libraries(wick PRIVATE GIF::GIF JPEG::JPEG PNG::PNG PkgConfig::WebP)

target_sources(wick PRIVATE image_files.cpp image_index.cpp image_list.cpp packed_files.cpp)

if(WICK_HAS_NVJPEG)
  target_sources(wick PRIVATE cuda/jpeg_decoder.cpp)
  wick_sources_know_nvjpeg(wick cuda/jpeg_decoder.cpp)
  wick_loads_later(${WICK_NVJPEG_LIBRARY})
endif()
