wick_public_headers(
  batch.h cifar.h dataset.h image_dataset.h image_folder.h loader.h mnist.h read_image.h shard.h subset.h transforms.h
  read_mask.h write_image.h)
wick_public_headers(mixup.h sampler.h)
target_sources(wick PRIVATE batch.cpp dataset.cpp epoch.cpp image_dataset.cpp loader.cpp prefetcher.cpp sampler.cpp
                            subset.cpp)
wick_public_headers(image_list.h open_images.h)
target_sources(wick PRIVATE mixup.cpp multi_hot_maker.cpp shard_order.cpp)
target_link_libraries(wick PRIVATE ZLIB::ZLIB)

add_subdirectory(images)
add_subdirectory(labels)
add_subdirectory(sets)
add_subdirectory(transforms)
