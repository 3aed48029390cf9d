target_sources(wick PRIVATE nn/models/blocks.cpp)
list(APPEND more_families alexnet squeezenet regnet densenet googlenet inception mobilenet mnasnet shufflenet efficientnet)
