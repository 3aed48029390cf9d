wick_public_headers(function.h grad.h)
target_sources(wick PRIVATE engine.cpp function.cpp grad.cpp home.cpp node.cpp tensor_methods.cpp)
