# A family is the file FAMILY.cpp, whose function family::FAMILY() gives its rows of the table of models.
set(families resnet vgg alexnet squeezenet regnet densenet googlenet inception mobilenet mnasnet shufflenet efficientnet
             convnext vit dinov2 swin maxvit)

wick_public_headers(create.h head.h model.h pretrained_config.h resnet.h)
list(TRANSFORM families APPEND .cpp OUTPUT_VARIABLE sources)
target_sources(wick PRIVATE
  auxiliary_heads.cpp blocks.cpp create.cpp head.cpp model.cpp pretrained_config.cpp settings.cpp shortcut.cpp
  transformer_blocks.cpp untrained_head.cpp pretrained/config.cpp pretrained/layout.cpp pretrained/load.cpp
  pretrained/positions.cpp pretrained/source.cpp pretrained/timm.cpp pretrained/torchvision.cpp
  pretrained/transformers.cpp pretrained/translate.cpp window_shift.cpp)
target_sources(wick PRIVATE ${sources})
list(JOIN families , functions)
set_property(SOURCE create.cpp TARGET_DIRECTORY wick PROPERTY COMPILE_DEFINITIONS WICK_MODEL_FAMILIES=${functions})
