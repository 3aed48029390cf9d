wick_public_headers(graph.h)
target_sources(wick PRIVATE generalize.cpp graph.cpp recorder.cpp)
