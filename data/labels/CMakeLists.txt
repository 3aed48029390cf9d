target_sources(wick PRIVATE find_images.cpp open_images.cpp)
