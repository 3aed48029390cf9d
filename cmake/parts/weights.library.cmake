wick_public_headers(nn/models/pretrained_config.h train/preprocessing.h)
target_sources(wick PRIVATE
  nn/models/auxiliary_heads.cpp nn/models/pretrained_config.cpp nn/models/settings.cpp
  nn/models/pretrained/config.cpp nn/models/pretrained/layout.cpp nn/models/pretrained/load.cpp
  nn/models/pretrained/positions.cpp nn/models/pretrained/source.cpp nn/models/pretrained/timm.cpp
  nn/models/pretrained/torchvision.cpp nn/models/pretrained/transformers.cpp nn/models/pretrained/translate.cpp
  train/preprocessing.cpp train/checkpoint/stored_settings.cpp)
