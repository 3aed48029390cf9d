wick_public_headers(batch.h dataset.h image_dataset.h image_folder.h loader.h mnist.h read_image.h shard.h transforms.h)
target_sources(wick PRIVATE batch.cpp dataset.cpp idx.cpp image_dataset.cpp loader.cpp mnist.cpp mnist_files.cpp sampler.cpp)
target_link_libraries(wick PRIVATE ZLIB::ZLIB)

add_subdirectory(images)
add_subdirectory(sets)
add_subdirectory(transforms)
