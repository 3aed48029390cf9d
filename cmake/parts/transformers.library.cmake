target_sources(wick PRIVATE nn/models/transformer_blocks.cpp)
list(APPEND more_families convnext vit dinov2 swin maxvit)
