target_sources(wick PRIVATE
  bmp.cpp decode.cpp exif.cpp folder_index.cpp folder_tree.cpp gif.cpp image_cache.cpp image_file.cpp
  image_folder.cpp jpeg.cpp layout.cpp png.cpp pnm.cpp signature.cpp split_name.cpp survey.cpp webp.cpp)
target_link_libraries(wick PRIVATE GIF::GIF JPEG::JPEG PNG::PNG PkgConfig::WebP)

if(WICK_HAS_NVJPEG)
  target_sources(wick PRIVATE cuda/jpeg_decoder.cpp)
  wick_sources_know_nvjpeg(wick cuda/jpeg_decoder.cpp)
  wick_loads_later(${WICK_NVJPEG_LIBRARY})
endif()
