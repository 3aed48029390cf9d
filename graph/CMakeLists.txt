wick_public_headers(graph.h)
target_sources(wick PRIVATE graph.cpp recorder.cpp)
