target_sources(wick PRIVATE image_batch_maker.cpp transforms.cpp)
