wick_public_headers(function.h grad.h gradcheck.h)
target_sources(wick PRIVATE engine.cpp function.cpp grad.cpp gradcheck.cpp home.cpp node.cpp tensor_methods.cpp)
