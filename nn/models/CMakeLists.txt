# A family is the file FAMILY.cpp, whose function family::FAMILY() gives its rows of the table of models.
set(families resnet vgg ${more_families})

wick_public_headers(create.h head.h model.h resnet.h)
list(TRANSFORM families APPEND .cpp OUTPUT_VARIABLE sources)
target_sources(wick PRIVATE create.cpp head.cpp model.cpp untrained_head.cpp ${sources})
list(JOIN families , functions)
set_property(SOURCE create.cpp TARGET_DIRECTORY wick PROPERTY COMPILE_DEFINITIONS WICK_MODEL_FAMILIES=${functions})
