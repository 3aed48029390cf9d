target_sources(wick PRIVATE nn/models/auxiliary_heads.cpp)
