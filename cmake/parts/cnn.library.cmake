target_sources(wick PRIVATE nn/models/blocks.cpp)
