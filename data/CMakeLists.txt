wick_public_headers(batch.h cifar.h dataset.h image_dataset.h image_folder.h loader.h mnist.h read_image.h shard.h transforms.h)
target_sources(wick PRIVATE batch.cpp dataset.cpp image_dataset.cpp loader.cpp sampler.cpp)
target_link_libraries(wick PRIVATE ZLIB::ZLIB)

wick_public_headers(subset.h)
target_sources(wick PRIVATE epoch.cpp prefetcher.cpp subset.cpp)

add_subdirectory(images)
add_subdirectory(sets)
add_subdirectory(transforms)
