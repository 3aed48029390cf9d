target_sources(wick PRIVATE
  bmp.cpp decode.cpp exif.cpp folder_index.cpp gif.cpp image_cache.cpp image_file.cpp
  image_folder.cpp jpeg.cpp png.cpp pnm.cpp webp.cpp)
target_link_libraries(wick PRIVATE GIF::GIF JPEG::JPEG PNG::PNG PkgConfig::WebP)
